-- Holds a call's worst case on every budget above its job, or parks the job until it can.
-- args.call: input_usd, input_tokens, usd_per_output_token, cap, least_cap, cap_is_set, can_count, likely_tokens,
--            unpriced, unbounded, is_model, throttle, rate { requests_per_minute, tokens_per_minute, max_concurrent }
-- args.may_park is false while the run has tools in flight.
-- Replies 'held' with its id, the cap to send (0 for none), usd and tokens; 'parked'; 'later' (would have parked);
-- 'count' (the exact input may avoid shrinking); 'unbounded' (a budget came after the job, and cannot bound it);
-- or 'over_budget' with a detail (the job's own budget).
--@include step caps holding shortfall

return step(function(job, batch)
  local call = args.call
  local refusal = held_back(job, batch, call)
  if refusal then return refusal end

  local model = call.is_model and load('model:' .. job.label)
  local extra = model and model.excess and recent_excess(model)
  if extra then call.input_usd, call.input_tokens = call.input_usd + extra.usd, call.input_tokens + extra.tokens end

  local budgeted, wanted = budgets_over(job), wanted_cap(call, batch)
  local cap, short = wanted, nil
  for i = 1, #budgeted do
    if call.unbounded or (call.unpriced and budgeted[i].budget_usd) then return { 'unbounded' } end
    cap = math.min(cap, cap_within(call, budgeted[i], 1))
    if cap < call.least_cap then short = short or budgeted[i] end
  end
  if cap < wanted and call.can_count then return { 'count' } end
  if short then
    local detail = describe_shortfall(job, short, need_at(call, call.least_cap))
    if short.wake then return { 'over_budget', detail } end
    return park(pause_for_budget, job, batch, short, detail)
  end

  local hold, seats, throttle = need_at(call, cap), seats_to_take(job), throttle_of(call)
  local busy = first_busy(job, hold, budgeted, seats, throttle)
  if busy then
    hold.least = need_at(call, call.least_cap)
    local detail = busy.is_throttle and 'Waiting for its turn at ' .. busy.id .. ', which is busy or failing.'
    return park(join_line, job, busy, hold, detail or 'Waiting for calls in flight to release their holds.')
  end

  leave_line(job)
  if seats then
    job.seated = true
    enter_throttle(seats)
  end
  if throttle then enter_throttle(throttle, hold.likely_tokens) else hold.likely_tokens = nil end
  if batch and not batch.calls and call.is_model then touch(batch).first_hold = need_at(call, cap) end
  local capped = call.is_model and (#budgeted > 0 or call.cap_is_set)
  if capped then hold.capped = true end
  if throttle or call.unpriced or extra then
    hold.throttle, hold.unpriced, hold.extra = throttle and throttle.id, call.unpriced, extra or nil
  end
  -- journal.ts has the same rule.
  local id = args.token .. ':' .. args.seq
  take_hold(job, id, hold)
  return { 'held', id, capped and cap or 0, hold.usd, hold.tokens }
end)
