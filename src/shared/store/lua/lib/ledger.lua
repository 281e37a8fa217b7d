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
  change_held(payers_of[job], hold.usd, hold.tokens)
  job.holds = job.holds or {}
  job.holds[id] = hold
end

local function release(payers, hold)
  change_held(payers, -hold.usd, -hold.tokens)
  if hold.throttle then add(records[hold.throttle], 'in_flight', -1) end
  if hold.is_alone then add(records.suspects, 'in_flight', -1) end
end

-- By label.
local models = lazy(function(label)
  local id = 'model:' .. label
  if not records[id] then redis.call('SADD', prefix .. 'models', id) end
  return load_or_create(id, 'model')
end)

-- Makes a table of amounts a line for the history of spend. The lines of one call add up to what is known of it.
local function add_to_history(job, id, hold, line)
  local root = records[job.root or job.id]
  local is_kept = not (root.removed or root.erased or (job.batch and records[job.batch].removed))
  line.kind, line.day, line.owner, line.customer, line.batch = 'spend', hold.day, job.owner, job.customer, job.batch
  line.model, line.tool, line.unpriced = hold.model, hold.tool, hold.unpriced
  line.tier = line.tier or hold.model and (hold.tier or 'default')
  if is_kept then line.call, line.job, line.root, line.at, line.request_id = id, job.id, job.root, hold.at, hold.request_id end
  news[#news + 1] = line
end

-- Adds to what is spent and unconfirmed, on the day of a call.
local function add_unconfirmed(day, account, usd, tokens, calls)
  for field, amount in pairs({ spent_usd = usd, spent_tokens = tokens, unconfirmed_usd = usd, unconfirmed_tokens = tokens }) do
    add_on(day, account, field, amount)
  end
  add_on(day, account, 'unconfirmed_calls', calls)
  if usd < 0 or tokens < 0 then release_paused(account) end
end

-- Charges a whole hold (sign 1), or takes that charge back (sign -1).
local function charge(job, id, hold, sign)
  local usd, tokens = sign * hold.usd, sign * hold.tokens
  for _, account in ipairs(payers_of[job]) do
    -- What an admin has written off the batch and the accounts above it must not come off them again.
    if sign < 0 and account.kind == 'batch' then
      usd, tokens = max(usd, -(account.unconfirmed_usd or 0)), max(tokens, -(account.unconfirmed_tokens or 0))
    end
    add_unconfirmed(hold.day, account, usd, tokens, sign)
    if hold.unpriced and not account.day then account.unpriced = true end
  end
  add_to_history(job, id, hold, { unconfirmed_usd = usd, unconfirmed_tokens = tokens, unconfirmed_calls = sign })
  add(models[job.label], sign > 0 and 'unconfirmed_usd' or 'corrected_usd', math.abs(usd))
end

local function book(job, id, hold, used)
  local payers, cost, output, tokens = payers_of[job], used.cost, used.output, used.input + used.output
  for i = 1, #payers do
    local account = payers[i]
    if account.day then
      add_on(hold.day, account, 'spent_usd', cost)
      add_on(hold.day, account, 'spent_tokens', tokens)
    else
      add(account, 'spent_usd', cost)
      add(account, 'spent_tokens', tokens)
      add(account, 'output', output)
      add(account, 'cached', used.cached)
      if hold.unpriced then touch(account).unpriced = true end
    end
  end
  local model = touch(models[job.label])
  model.input, model.output = (model.input or 0) + used.input, (model.output or 0) + output
  model.cost = (model.cost or 0) + cost
  -- A tool without a fee takes a hold only to wait for its turn.
  if hold.tool and cost == 0 then return end
  used.calls = 1
  if hold.unpriced and cost == 0 then used.unpriced_calls = 1 end
  add_to_history(job, id, hold, used)
end

-- The largest amount by which a model's calls passed their bound in the past day. Models that share a label keep
-- apart, each hour's under the hour and the model's name.
local function recent_excess(model, name)
  local worst = { usd = 0, tokens = 0 }
  for key, excess in pairs(model.excess) do
    if now / 3600000 - excess.hour > 25 then
      touch(model).excess[key] = nil
    elseif excess.name == name then
      worst.usd, worst.tokens = max(worst.usd, excess.usd), max(worst.tokens, excess.tokens)
    end
  end
  return worst
end

local function record_overrun(job, hold, used)
  local model, hour = models[job.label], math.floor(now / 3600000)
  model.excess = model.excess or {}
  local worst = model.excess[hour .. hold.model] or { usd = 0, tokens = 0 }
  model.excess[hour .. hold.model] = {
    hour = hour,
    name = hold.model,
    usd = max(worst.usd, used.cost - hold.usd + (hold.extra and hold.extra.usd or 0)),
    tokens = max(worst.tokens, used.input + used.output - hold.tokens + (hold.extra and hold.extra.tokens or 0)),
  }
  add(model, 'overruns', 1)
end

-- `settlement` is { hold, used }, { hold, unconfirmed = true }, or only { hold } when nothing was billed.
-- It is not fenced: a run that lost its job still knows what its call cost, and corrects the charge.
local function settle(job, settlement)
  local hold, used = job.holds and job.holds[settlement.hold], settlement.used
  if not hold then return end
  touch(job).holds[settlement.hold], hold.request_id = nil, settlement.request_id
  if not next(job.holds) then job.holds = nil end

  if not hold.charged then release(payers_of[job], hold) end
  if (hold.charged or false) ~= (settlement.unconfirmed or false) then
    charge(job, settlement.hold, hold, hold.charged and -1 or 1)
  end
  if used then book(job, settlement.hold, hold, used) end
  if used and hold.cap and (used.cost > hold.usd or used.input + used.output > hold.tokens) then
    record_overrun(job, hold, used)
  end
  if used then learn_call(job, used, settlement.was_cut, hold.is_deferred) end

  local throttle = hold.throttle and records[hold.throttle]
  if throttle and throttle.tokens_per_minute and not settlement.unconfirmed then
    add(throttle, 'tokens', hold.likely_tokens - (used and used.input + used.output or 0))
  end
  if settlement.replied then record_success(settlement.replied, job, hold.is_probe, hold.at or now) end
end

-- The run is gone, and its requests may have been billed. Each hold stays on record for one late correction.
local function charge_open_holds(job)
  for id, hold in pairs(job.holds or {}) do
    if hold.is_deferred then
      -- Such a call is sent only once its job has parked.
      settle(job, { hold = id })
    elseif not hold.charged then
      hold.charged = true
      release(payers_of[touch(job)], hold)
      charge(job, id, hold, 1)
    end
  end
end
