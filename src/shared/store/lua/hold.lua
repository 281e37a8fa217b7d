-- Holds a call's worst case on every budget above its job, or parks the job until it can.
-- args.call: input_usd, input_tokens, usd_per_output_token, cap, least_cap, cap_is_set, can_count, likely_tokens,
--            unpriced, unbounded, is_model, item, throttle, rate { requests_per_minute, tokens_per_minute, max_concurrent }
-- args.hold names the hold. args.may_park is false while the run has tools in flight.
-- Replies 'held' with the cap to send (0 for none), usd and tokens; 'parked'; 'later' (would have parked);
-- 'count' (the exact input may avoid shrinking); 'unbounded' (a budget came after the job, and cannot bound it);
-- or 'over_budget' with a detail (the job's own budget).
--@include step holding

return step(function(job, batch)
  local call = args.call
  local batch_usd, batch_tokens
  if batch then batch_usd, batch_tokens = least_unspent(batch) end
  local refusal = held_back(job, batch, call, batch_usd, batch_tokens)
  if refusal then return refusal end

  local model = call.is_model and models[job.label]
  local extra = model and model.excess and recent_excess(model)
  if extra then call.input_usd, call.input_tokens = call.input_usd + extra.usd, call.input_tokens + extra.tokens end

  local usd, tokens = least_unspent(job)
  local budgeted = usd < UNLIMITED or tokens < UNLIMITED
  if (call.unbounded and budgeted) or (call.unpriced and usd < UNLIMITED) then return { 'unbounded' } end
  local wanted = batch and wanted_cap(call, batch, batch_usd, batch_tokens) or call.cap
  local cap = min(wanted, cap_within(call, usd, tokens))
  if cap < wanted and call.can_count then return { 'count' } end
  if cap < call.least_cap then return out_of_budget(job, batch, call) end

  local hold, seats, throttle = need_at(call, cap), seats_to_take(job), throttle_of(call)
  local busy = first_busy(job, hold, seats, throttle)
  if busy then
    hold.least = need_at(call, call.least_cap)
    local detail = busy.kind == 'throttle' and 'Waiting for its turn at ' .. busy.id .. ', which is busy or failing.'
    if busy.blocked_until then note_wait(job, batch, busy) end
    return park(join_line, job, busy, hold, detail or 'Waiting for calls in flight to release their holds.')
  end

  leave_line(job)
  if seats then
    job.seated = true
    enter_throttle(seats)
  end
  if throttle then enter_throttle(throttle, hold.likely_tokens) else hold.likely_tokens = nil end
  if batch and not batch.calls and call.is_model then touch(batch).first_hold = need_at(call, cap) end
  local capped = call.is_model and (budgeted or call.cap_is_set)
  if capped then hold.cap = cap end
  if throttle or call.unpriced or extra then
    hold.throttle, hold.unpriced, hold.extra = throttle and throttle.id, call.unpriced, extra or nil
  end
  hold[call.is_model and 'model' or 'tool'] = call.item
  take_hold(job, args.hold, hold)
end)
