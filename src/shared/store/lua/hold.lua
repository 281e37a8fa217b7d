-- Holds a call's worst case on every budget above its job, or parks the job until it can.
-- args.call is a HeldCall of calls.ts. args.hold names the hold. args.may_park is false while the run has tools in flight.
-- Replies 'held' with the cap to send (0 for none), usd, tokens and whether it is a probe; 'parked'; 'later' (would have parked);
-- 'count' (the exact input may avoid shrinking); 'unbounded' (a budget came after the job, and cannot bound it);
-- 'wrap_up' (this call should be the last); 'down' (the next model should take over); or 'over_budget' with a detail (the job's own budget).
--@include step holding

local function take(job, call, need, tool_limit, throttle, suspects)
  leave_waitlist(job)
  if tool_limit then
    job.in_tool_limit = true
    enter_throttle(tool_limit)
  end
  if suspects then enter_throttle(suspects) end
  if throttle then enter_throttle(throttle, need.likely_tokens) end
  take_hold(job, args.hold, {
    usd = need.usd,
    tokens = need.tokens,
    cap = need.cap,
    extra = need.extra,
    at = now,
    -- A call counts on the day on which it is sent.
    day = standing('pool').day,
    [call.is_model and 'model' or 'tool'] = call.item,
    tier = call.tier,
    unpriced = call.unpriced,
    is_deferred = call.is_deferred,
    throttle = throttle and throttle.id,
    likely_tokens = throttle and need.likely_tokens,
    is_probe = throttle and is_open(throttle) or nil,
    is_alone = suspects and true,
  })
end

-- Whether the provider has been failing, or has asked for a wait, for longer than this call's patience.
-- A job that comes fresh and need not wait still tries it, so that the end of an outage is noticed.
local function is_down_for(job, call)
  local provider = call.patience_ms and records[call.throttle]
  if not provider or not is_failing(provider) then return false end
  local blocked_until = provider.blocked_until or 0
  if not provider.open and blocked_until <= now then return false end
  if max(now, blocked_until) - provider.failing_since < call.patience_ms then return false end
  return job.called or job.has_failed or not may_go(provider, job, call)
end

local function leave_provider(job, batch, provider)
  leave_waitlist(job)
  job.waits_at = nil
  if not (batch and provider.batches and provider.batches[batch.id]) then return end
  if batch.waits_at == provider.id then batch.waits_at = nil end
  -- Work that has no fallback may have had this batch shown as paused too.
  touch(provider).batches[batch.id], batch.outage = nil, nil
  refresh_status(batch)
end

local function fall_back_if_down(job, batch, call)
  job.label = call.label or job.label
  if not is_down_for(job, call) then return end
  leave_provider(job, batch, records[call.throttle])
  return { 'down' }
end

-- What the call needs at the largest cap that is wanted and that every budget can pay for. Or else the reply.
local function need_of(job, batch, call)
  local model = call.is_model and models[job.label]
  local extra = model and model.excess and recent_excess(model, call.item)
  if extra then call.input_usd, call.input_tokens = call.input_usd + extra.usd, call.input_tokens + extra.tokens end

  local usd, tokens = least_unspent(job)
  local budgeted = usd < UNLIMITED or tokens < UNLIMITED
  if (call.unbounded and budgeted) or (call.unpriced and usd < UNLIMITED) then return nil, { 'unbounded' } end
  local wanted = wanted_cap(job, call)
  if call.wrap_up_growth and not has_room_to_wrap_up(job, call, wanted) then return nil, { 'wrap_up' } end
  local cap = min(wanted, cap_within(call, usd, tokens))
  if cap < wanted and call.can_count then return nil, { 'count' } end
  if cap < call.least_cap then return nil, out_of_budget(job, batch, call) end

  local need = need_at(call, cap)
  need.cap, need.extra = call.is_model and (budgeted or call.cap_is_set) and cap or nil, extra or nil
  need.is_deferred = call.is_deferred
  -- Someone is waiting for a single job, and its model is told of a tool's failure, so it has no outage to sit out.
  need.skips_backoff = not call.is_model and not batch or nil
  return need
end

-- Renews the job's reservation. Gives the reply if it has to wait for room to do so.
local function reserve(job, call, need)
  local root = records[job.root or job.id]
  learn_first_hold(root, need, call.turns)
  local had_share = root.share
  local full_account = renew_share(root, call.is_deferred)
  if full_account then return park(stand_back, job, full_account) end
  if root.share and not had_share then call_back(root) end
end

local function take_or_wait(job, batch, call, need)
  local tool_limit, throttle, suspects = tool_limit_of(job), nil, nil
  -- A provider's batch API has limits of its own, and no worker is at risk while a call is there.
  if not call.is_deferred then throttle, suspects = throttle_of(call), suspects_of(job, call) end
  local busy = first_busy(job, need, tool_limit, throttle, suspects)
  if busy then
    need.least = need_at(call, call.least_cap)
    return park(wait_for, busy, job, need)
  end
  if call.is_deferred and call.learns and need.cap and job.row and not batch.cap then touch(batch).guesses_cap = true end
  take(job, call, need, tool_limit, throttle, suspects)
end

return step(function(job, batch)
  local call = args.call
  -- Its tools have all come back in this run, so they do not kill workers.
  if call.is_model and job.in_tools then job.in_tools, job.tool_deaths, job.deaths_alone = nil, nil, nil end
  local refusal = held_back(job, batch, call) or fall_back_if_down(job, batch, call)
  if refusal then return refusal end
  local need, reply = need_of(job, batch, call)
  return reply or (call.is_model and reserve(job, call, need)) or take_or_wait(job, batch, call, need)
end)
