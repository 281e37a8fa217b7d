-- Holds a call's worst case on every budget above its job, or parks the job until it can.
-- args.call: input_usd, input_tokens, usd_per_output_token, cap, least_cap, cap_is_set, can_count, likely_tokens,
--            unpriced, unbounded, is_model, throttle, rate { requests_per_minute, tokens_per_minute, max_concurrent }
-- args.may_park is false while the run has tools in flight.
-- Replies 'held' with its id, the cap to send (0 for none), usd and tokens; 'parked'; 'later' (would have parked);
-- 'count' (the exact input may avoid shrinking); 'unbounded' (a budget came after the job, and cannot bound it);
-- or 'over_budget' with a detail (the job's own budget).
--@include step lines admission shortfall

local call = args.call
local USD, TOKENS = UNITS[1], UNITS[2]
local extra_usd, extra_tokens = 0, 0

local function need_at(cap)
  return {
    usd = call.input_usd + extra_usd + math.max(0, math.ceil(cap * call.usd_per_output_token - 1e-4)),
    tokens = call.input_tokens + extra_tokens + cap,
    likely_tokens = call.likely_tokens,
  }
end

-- The largest cap that a share of a scope's unspent budget pays for. Negative if it does not even pay for the input.
local function cap_within(scope, share)
  local usd = unspent(scope, USD) * share - call.input_usd - extra_usd
  if usd < 0 then return -1 end
  local by_usd = call.usd_per_output_token > 0 and usd / call.usd_per_output_token or math.huge
  return math.floor(math.min(by_usd, unspent(scope, TOKENS) * share - call.input_tokens - extra_tokens))
end

-- Holds at a cap that nobody chose would keep most of a batch waiting for money that is never spent.
local function uncrowded_cap(batch)
  local cap = call.cap
  for _, scope in ipairs(scopes_of(batch)) do cap = math.min(cap, cap_within(scope, 0.5 / (batch.admitted or 1))) end
  return math.min(call.cap, math.max(cap, 4 * batch.longest_reply, 64, call.least_cap))
end

local function load_throttle()
  local throttle = call.rate and load_or_create(call.throttle) or load(call.throttle)
  if not throttle then return end
  local rate = call.rate or {}
  throttle.is_throttle, throttle.max_concurrent = true, rate.max_concurrent
  throttle.requests_per_minute, throttle.tokens_per_minute = rate.requests_per_minute, rate.tokens_per_minute
  return throttle
end

-- A sub-agent whose tool has a max_concurrent keeps a seat until its run ends. One that waits blocks no other.
local function seats_to_take(job)
  if not job.seats or job.seated then return end
  local seats = load_or_create(job.seats.id)
  seats.is_throttle, seats.max_concurrent = true, job.seats.count
  return seats
end

local function park(place, ...)
  if not args.may_park then return { 'later' } end
  place(...)
  return { 'parked' }
end

local function pause_for_budget(job, batch, scope, detail)
  if batch then
    -- Rows that are too large cost nothing to pass over. Three that ran dry halfway mean that the money is gone.
    extend_streak(batch, 'budget', scope.id, job.spent_tokens and 7 or 1, detail)
    batch.shortfall = detail
  end
  pause_at_gate(job, scope, detail)
end

local function held_back(job, batch, pool)
  if pool.halt then return park(pause_at_gate, job, pool, pool.halt) end
  if not batch then return end
  if batch.halt then return park(pause_at_gate, job, batch, batch.halt) end
  if not (job.row and call.is_model) then return end
  local tool_is_down = tripped_streak(batch, '^tool:')
  if tool_is_down then return park(join_backlog, job, tool_is_down.detail) end
  if should_yield(job, batch) then return park(join_backlog, job, 'Older jobs finish first, as the budget is low.') end
end

return step(function(job, batch)
  local scopes = scopes_of(job)
  local refusal = held_back(job, batch, scopes[#scopes])
  if refusal then return refusal end

  if call.is_model then extra_usd, extra_tokens = recent_excess(load('model:' .. job.label)) end
  local wanted = batch and batch.longest_reply and not call.cap_is_set and uncrowded_cap(batch) or call.cap
  local cap, limiting, short = wanted, {}, nil
  for _, scope in ipairs(scopes) do
    if scope.budget_usd or scope.budget_tokens then
      if call.unbounded or (scope.budget_usd and call.unpriced) then return { 'unbounded' } end
      limiting[#limiting + 1] = scope
      cap = math.min(cap, cap_within(scope, 1))
      if cap < call.least_cap then short = short or scope end
    end
  end
  if cap < wanted and call.can_count then return { 'count' } end
  if short then
    local detail = describe_shortfall(job, short, need_at(call.least_cap))
    if short.wake then return { 'over_budget', detail } end
    return park(pause_for_budget, job, batch, short, detail)
  end

  local hold, capped, throttle = need_at(cap), call.is_model and (#limiting > 0 or call.cap_is_set), load_throttle()
  local seats = seats_to_take(job)
  limiting[#limiting + 1] = seats
  limiting[#limiting + 1] = throttle
  for _, scope in ipairs(limiting) do
    if not fits_after_elders(scope, job, hold) then
      hold.least = need_at(call.least_cap)
      local detail = scope.is_throttle and 'Waiting for its turn at ' .. scope.id .. ', which is busy or failing.'
      return park(join_line, job, scope, hold, detail or 'Waiting for calls in flight to release their holds.')
    end
  end

  leave_line(job)
  if seats then
    job.seated = true
    enter_throttle(seats)
  end
  if throttle then enter_throttle(throttle, hold.likely_tokens) else hold.likely_tokens = nil end
  hold.throttle, hold.capped, hold.unpriced = throttle and throttle.id, capped or nil, call.unpriced or nil
  if extra_usd + extra_tokens > 0 then hold.extra_usd, hold.extra_tokens = extra_usd, extra_tokens end
  if batch and not batch.calls and call.is_model then touch(batch).first_hold = need_at(cap) end
  -- journal.ts has the same rule.
  local id = args.token .. ':' .. args.seq
  take_hold(job, scopes, id, hold)
  return { 'held', id, capped and cap or 0, hold.usd, hold.tokens }
end)
