-- What may stand between a call and its hold, other than its price.
--@include ledger lines admission caps shortfall

local function park(place, ...)
  if not args.may_park then return { 'later' } end
  place(...)
  return { 'parked' }
end

local function held_back(job, batch, call, usd, tokens)
  local halted = halted_account(batch)
  if halted then return park(pause, job, halted, halted.halt) end
  if not (job.row and call.is_model) then return end
  local tool_is_down = batch.streaks and tripped_streak(batch, '^tool:')
  if tool_is_down then return park(join_backlog, job, tool_is_down.detail) end
  if should_yield(job, batch, USD, usd) or should_yield(job, batch, TOKENS, tokens) then
    return park(join_backlog, job, 'Older jobs finish first, as the budget is low.')
  end
end

local function pause_for_budget(job, batch, account, detail)
  if batch then
    -- Rows that are too large cost nothing to pass over. Three that ran dry halfway mean that the money is gone.
    extend_streak(batch, 'budget', account.id, job.spent_tokens and 7 or 1, detail)
    batch.shortfall, batch.short_of_own = detail, account == batch
  end
  pause(job, account, detail)
end

-- The innermost budget that cannot pay for even the least of the call decides: a job's stops it, and any other pauses it.
local function out_of_budget(job, batch, call)
  for _, account in ipairs(payers_of[job]) do
    if cap_within(call, unspent(account, USD), unspent(account, TOKENS)) < call.least_cap then
      local detail = describe_shortfall(job, account, need_at(call, call.least_cap))
      return account.kind == 'job' and { 'over_budget', detail } or park(pause_for_budget, job, batch, account, detail)
    end
  end
end

local function throttle_of(call)
  local throttle = call.rate and load_or_create(call.throttle, 'throttle') or records[call.throttle]
  if not throttle then return end
  local rate = call.rate or {}
  throttle.max_concurrent = rate.max_concurrent
  throttle.requests_per_minute, throttle.tokens_per_minute = rate.requests_per_minute, rate.tokens_per_minute
  return throttle
end

-- A sub-agent whose tool has a max_concurrent keeps a seat until its run ends. One that waits blocks no other.
local function seats_to_take(job)
  if not job.seats or job.seated then return end
  local seats = load_or_create(job.seats.id, 'throttle')
  seats.max_concurrent = job.seats.count
  return seats
end

-- The first of these that has no room for the call just now.
local function first_busy(job, need, seats, throttle)
  local payers = payers_of[job]
  for i = 1, #payers do
    local account = payers[i]
    if (account.budget_usd or account.budget_tokens) and not fits_after_elders(account, job, need) then return account end
  end
  if seats and not fits_after_elders(seats, job, need) then return seats end
  if throttle and not fits_after_elders(throttle, job, need) then return throttle end
end
