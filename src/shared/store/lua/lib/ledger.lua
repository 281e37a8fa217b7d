-- Holds, and what replaces them. A hold lives in its job's record, so settling it a second time finds nothing.
--@include scopes throttle parking

-- The scopes that a hold was taken on, without those whose period has turned since.
local function scopes_holding(job, hold)
  local scopes = {}
  for _, scope in ipairs(scopes_of(job)) do
    if scope.period == hold[scope.id] then scopes[#scopes + 1] = scope end
  end
  return scopes
end

local function take_hold(job, scopes, id, hold)
  for _, scope in ipairs(scopes) do
    hold[scope.id] = scope.period
    add(scope, 'held_usd', hold.usd)
    add(scope, 'held_tokens', hold.tokens)
  end
  job.holds = touch(job).holds or {}
  job.holds[id] = hold
end

local function release(scopes, hold)
  for _, scope in ipairs(scopes) do
    add(scope, 'held_usd', -hold.usd)
    add(scope, 'held_tokens', -hold.tokens)
  end
  if hold.throttle then add(load(hold.throttle), 'in_flight', -1) end
end

local function model_record(label)
  local id = 'model:' .. label
  if not load(id) then redis.call('SADD', prefix .. 'models', id) end
  return load_or_create(id)
end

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
  add(model_record(job.label), sign > 0 and 'unconfirmed_usd' or 'corrected_usd', hold.usd)
end

local function book(job, scopes, hold, used)
  local model = model_record(job.label)
  for _, scope in ipairs(scopes) do
    add(scope, 'spent_usd', used.cost)
    add(scope, 'spent_tokens', used.input + used.output)
    if not scope.period then
      add(scope, 'cost', used.cost)
      add(scope, 'input', used.input)
      add(scope, 'cached', used.cached)
      add(scope, 'output', used.output)
      scope.unpriced = scope.unpriced or hold.unpriced
    end
  end
  add(model, 'cost', used.cost)
  add(model, 'input', used.input)
  add(model, 'output', used.output)
end

-- The largest amount by which a model's calls passed their bound in the past day, kept by the hour.
local function recent_excess(model)
  local usd, tokens = 0, 0
  for hour, excess in pairs(model and model.excess or {}) do
    if now / 3600000 - tonumber(hour) > 25 then
      model.excess[hour] = nil
    else
      usd, tokens = math.max(usd, excess.usd), math.max(tokens, excess.tokens)
    end
  end
  return usd, tokens
end

local function record_overrun(job, hold, used)
  local model, hour = model_record(job.label), tostring(math.floor(now / 3600000))
  model.excess = model.excess or {}
  local worst = model.excess[hour] or { usd = 0, tokens = 0 }
  model.excess[hour] = {
    usd = math.max(worst.usd, used.cost - hold.usd + (hold.extra_usd or 0)),
    tokens = math.max(worst.tokens, used.input + used.output - hold.tokens + (hold.extra_tokens or 0)),
  }
  add(model, 'overruns', 1)
end

-- What admission and the lowered cap go by.
local function learn_costs(job, used)
  local batch, row = load(job.batch), job
  while row.parent do row = load(row.parent) end
  add(batch, 'calls', 1)
  for _, unit in ipairs(UNITS) do batch[unit.dearest] = math.max(batch[unit.dearest] or 0, row[unit.spent] or 0) end
  if used then batch.longest_reply = math.max(batch.longest_reply or 0, used.output) end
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
  if used and hold.capped and (used.cost > hold.usd or used.input + used.output > hold.tokens) then
    record_overrun(job, hold, used)
  end
  if job.batch and settlement.replied then learn_costs(job, used) end

  local throttle = hold.throttle and load(hold.throttle)
  if throttle and throttle.tokens_per_minute and not settlement.unconfirmed then
    add(throttle, 'tokens', hold.likely_tokens - (used and used.input + used.output or 0))
  end
  local provider = settlement.replied and load(settlement.replied)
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
