-- Holds, and what replaces them. A hold lives in its job's record, so settling it a second time finds nothing.
--@include scopes throttle parking

-- The scopes that a hold was taken on, without those whose period has turned since. Those with a period come last.
local function scopes_holding(job, hold)
  local scopes = scopes_of[job]
  for i = #scopes, 2, -1 do
    local scope = scopes[i]
    if not scope.period then break end
    if scope.period ~= hold[scope.id] then
      scopes = { unpack(scopes) }
      table.remove(scopes, i)
    end
  end
  return scopes
end

-- This and `book` run for every scope of every call, so they do without `add` and `touch`.
local function change_held(scopes, usd, tokens)
  for i = 1, #scopes do
    local scope = scopes[i]
    local held_usd, held_tokens = (scope.held_usd or 0) + usd, (scope.held_tokens or 0) + tokens
    scope.held_usd, scope.held_tokens = held_usd ~= 0 and held_usd or nil, held_tokens ~= 0 and held_tokens or nil
    changed[scope] = true
  end
end

local function take_hold(job, id, hold)
  local scopes = scopes_of[job]
  for i = 2, #scopes do
    local period = scopes[i].period
    if period then hold[scopes[i].id] = period end
  end
  change_held(scopes, hold.usd, hold.tokens)
  job.holds = job.holds or {}
  job.holds[id] = hold
end

local function release(scopes, hold)
  change_held(scopes, -hold.usd, -hold.tokens)
  if hold.throttle then add(records[hold.throttle], 'in_flight', -1) end
end

-- By label.
local models = lazy(function(label)
  local id = 'model:' .. label
  if not records[id] then redis.call('SADD', prefix .. 'models', id) end
  return load_or_create(id)
end)

-- Charges a whole hold (sign 1), or takes that charge back (sign -1).
local function charge(job, scopes, hold, sign)
  for _, scope in ipairs(scopes) do
    add(scope, 'spent_usd', sign * hold.usd)
    add(scope, 'spent_tokens', sign * hold.tokens)
    add(scope, 'unconfirmed_usd', sign * hold.usd)
    add(scope, 'unconfirmed_tokens', sign * hold.tokens)
    if not scope.period then
      add(scope, 'unconfirmed_calls', sign)
      scope.unpriced = scope.unpriced or hold.unpriced
    end
    if sign < 0 then open_gate(scope) end
  end
  add(models[job.label], sign > 0 and 'unconfirmed_usd' or 'corrected_usd', hold.usd)
end

local function book(job, scopes, hold, used)
  local cost, output, tokens = used.cost, used.output, used.input + used.output
  for i = 1, #scopes do
    local scope = scopes[i]
    scope.spent_usd, scope.spent_tokens = (scope.spent_usd or 0) + cost, (scope.spent_tokens or 0) + tokens
    changed[scope] = true
    if not scope.period then
      scope.output = (scope.output or 0) + output
      if used.cached > 0 then add(scope, 'cached', used.cached) end
      if hold.unpriced then scope.unpriced = true end
    end
  end
  local model = touch(models[job.label])
  model.input, model.output = (model.input or 0) + used.input, (model.output or 0) + output
  model.cost = (model.cost or 0) + cost
end

-- The largest amount by which a model's calls passed their bound in the past day, kept by the hour.
local function recent_excess(model)
  local worst = { usd = 0, tokens = 0 }
  for hour, excess in pairs(model.excess) do
    if now / 3600000 - tonumber(hour) > 25 then
      model.excess[hour] = nil
    else
      worst.usd, worst.tokens = max(worst.usd, excess.usd), max(worst.tokens, excess.tokens)
    end
  end
  return worst
end

local function record_overrun(job, hold, used)
  local model, hour = models[job.label], tostring(math.floor(now / 3600000))
  model.excess = model.excess or {}
  local worst = model.excess[hour] or { usd = 0, tokens = 0 }
  model.excess[hour] = {
    usd = max(worst.usd, used.cost - hold.usd + (hold.extra and hold.extra.usd or 0)),
    tokens = max(worst.tokens, used.input + used.output - hold.tokens + (hold.extra and hold.extra.tokens or 0)),
  }
  add(model, 'overruns', 1)
end

-- What admission and the lowered cap go by.
local function learn_costs(job, used)
  local batch, row = records[job.batch], job
  while row.parent do row = records[row.parent] end
  add(batch, 'calls', 1)
  if (row.spent_usd or 0) > (batch.dearest_usd or 0) then batch.dearest_usd = row.spent_usd end
  if (row.spent_tokens or 0) > (batch.dearest_tokens or 0) then batch.dearest_tokens = row.spent_tokens end
  if used and used.output > (batch.longest_reply or -1) then batch.longest_reply = used.output end
end

-- `settlement` is { hold, used }, { hold, unconfirmed = true }, or only { hold } when nothing was billed.
-- It is not fenced: a run that lost its job still knows what its call cost, and corrects the charge.
local function settle(job, settlement)
  local hold, used = job.holds and job.holds[settlement.hold], settlement.used
  if not hold then return end
  touch(job).holds[settlement.hold] = nil
  if not next(job.holds) then job.holds = nil end

  local scopes = scopes_holding(job, hold)
  if not hold.charged then release(scopes, hold) end
  if (hold.charged or false) ~= (settlement.unconfirmed or false) then
    charge(job, scopes, hold, hold.charged and -1 or 1)
  end
  if used then book(job, scopes, hold, used) end
  if used and hold.cap and (used.cost > hold.usd or used.input + used.output > hold.tokens) then
    record_overrun(job, hold, used)
  end
  if job.batch and settlement.replied then learn_costs(job, used) end

  local throttle = hold.throttle and records[hold.throttle]
  if throttle and throttle.tokens_per_minute and not settlement.unconfirmed then
    add(throttle, 'tokens', hold.likely_tokens - (used and used.input + used.output or 0))
  end
  local provider = settlement.replied and records[settlement.replied]
  if provider and provider.failed_at then clear_failures(provider) end
end

-- The run is gone, and its requests may have been billed. Each hold stays on record for one late correction.
local function charge_open_holds(job)
  for _, hold in pairs(job.holds or {}) do
    if not hold.charged then
      hold.charged = true
      local scopes = scopes_holding(touch(job), hold)
      release(scopes, hold)
      charge(job, scopes, hold, 1)
    end
  end
end
