-- Holds, and what replaces them. A hold lives in its job's record, so settling it a second time finds nothing.
--@include accounts throttle parking

-- This runs for every payer of every call, so it does without `add` and `touch`.
local function change_held(payers, usd, tokens)
  for i = 1, #payers do
    local account = payers[i]
    local held_usd, held_tokens = (account.held_usd or 0) + usd, (account.held_tokens or 0) + tokens
    account.held_usd, account.held_tokens = held_usd ~= 0 and held_usd or nil, held_tokens ~= 0 and held_tokens or nil
    changed[account] = true
  end
end

local function take_hold(job, id, hold)
  local payers = payers_of[job]
  -- A call counts on the day on which it is sent.
  hold.day = payers[#payers].day
  change_held(payers, hold.usd, hold.tokens)
  job.holds = job.holds or {}
  job.holds[id] = hold
end

local function release(payers, hold)
  change_held(payers, -hold.usd, -hold.tokens)
  if hold.throttle then add(records[hold.throttle], 'in_flight', -1) end
end

-- By label.
local models = lazy(function(label)
  local id = 'model:' .. label
  if not records[id] then redis.call('SADD', prefix .. 'models', id) end
  return load_or_create(id, 'model')
end)

local history = {}

-- This script's line in the history of spend, for calls like this one.
local function history_line(job, hold, tier)
  local key = table.concat({ hold.day, job.batch or job.owner or '', hold.model or '', hold.tool or '', tier or '' }, ' ')
  if not history[key] then
    history[key] =
      { kind = 'spend', day = hold.day, owner = job.owner, batch = job.batch, model = hold.model, tool = hold.tool, tier = tier }
    news[#news + 1] = history[key]
  end
  return history[key]
end

local function add_to_line(line, field, amount)
  line[field] = (line[field] or 0) + amount
end

-- Charges a whole hold (sign 1), or takes that charge back (sign -1).
local function charge(job, payers, hold, sign)
  local amounts = { unconfirmed_usd = sign * hold.usd, unconfirmed_tokens = sign * hold.tokens, unconfirmed_calls = sign }
  for _, account in ipairs(payers) do
    add_on(hold.day, account, 'spent_usd', sign * hold.usd)
    add_on(hold.day, account, 'spent_tokens', sign * hold.tokens)
    for field, amount in pairs(amounts) do add_on(hold.day, account, field, amount) end
    if hold.unpriced and not account.day then account.unpriced = true end
    if sign < 0 then release_paused(account) end
  end
  local line = history_line(job, hold)
  for field, amount in pairs(amounts) do add_to_line(line, field, amount) end
  add(models[job.label], sign > 0 and 'unconfirmed_usd' or 'corrected_usd', hold.usd)
end

local function book(job, payers, hold, used)
  local cost, output, tokens = used.cost, used.output, used.input + used.output
  for i = 1, #payers do
    local account = payers[i]
    add_on(hold.day, account, 'spent_usd', cost)
    add_on(hold.day, account, 'spent_tokens', tokens)
    if not account.day then
      add(account, 'output', output)
      add(account, 'cached', used.cached)
      if hold.unpriced then touch(account).unpriced = true end
    end
  end
  local line = history_line(job, hold, used.tier)
  add_to_line(line, 'calls', 1)
  add_to_line(line, 'input', used.input)
  add_to_line(line, 'cached', used.cached)
  add_to_line(line, 'output', output)
  add_to_line(line, 'cost', cost)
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
  local batch, row = records[job.batch], records[job.root or job.id]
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

  local payers = payers_of[job]
  if not hold.charged then release(payers, hold) end
  if (hold.charged or false) ~= (settlement.unconfirmed or false) then
    charge(job, payers, hold, hold.charged and -1 or 1)
  end
  if used then book(job, payers, hold, used) end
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
      local payers = payers_of[touch(job)]
      release(payers, hold)
      charge(job, payers, hold, 1)
    end
  end
end
