--@allow-oom
-- After a model call that is worth trying again, parks the job and, if the trouble is the provider's, every other.
-- args: provider, fault, retry_after_ms, jitter (0 to 1), outage_ms, cause
-- Replies 'parked', or, leaving the run to decide, 'outage' or 'exhausted' (this job's own tries).
--@include step

local MAX_FAILURES, MAX_TIMEOUTS = 8, 5

local function delay_ms(level)
  return math.floor(min(250 * 2 ^ level, 15000) * (0.5 + args.jitter / 2))
end

-- Returns whether the provider is to blame.
local function record_failure(provider, job)
  if not is_failing(provider) then clear_failures(provider) end
  provider.failed_at, provider.failing_since = now, provider.failing_since or now
  -- A few rows that fail every time, and are all that is left of their batch, must not add up to an outage.
  if provider.last_job ~= job.id and not job.failures then add(provider, 'streak', 1) end
  touch(provider).last_job = job.id

  local to_blame = args.fault == 'rate_limit' or args.fault == 'unreachable' or is_down(provider)
  local blocked_until = provider.blocked_until or 0
  if args.retry_after_ms then
    provider.blocked_until = max(blocked_until, now + args.retry_after_ms)
  elseif to_blame and now >= blocked_until then
    -- Calls that were in flight together fail together, and count as one step of the backoff.
    provider.blocked_until = now + delay_ms(provider.level or 0)
    add(provider, 'level', 1)
  end
  return to_blame
end

-- A failed call can be charged its whole hold, many times what an answer costs. Says when they drain a budget.
local function describe_waste(batch, charged)
  if charged.tokens <= 0 then return end
  batch.waste = touch(batch).waste or { calls = 0, usd = 0, tokens = 0 }
  for name, amount in pairs(charged) do batch.waste[name] = batch.waste[name] + amount end
  if batch.waste.calls < 3 then return end
  for _, account in ipairs(payers_of[batch]) do
    for _, unit in ipairs(UNITS) do
      if batch.waste[unit.name] > (account[unit.budget] or UNLIMITED) / 4 then
        return batch.waste.calls .. ' failed calls that may have been billed took over a quarter of the budget. ' .. args.cause
      end
    end
  end
end

local before = records[args.job] or {}
local usd_before, tokens_before = before.spent_usd or 0, before.spent_tokens or 0

return step(function(job, batch)
  local provider = load_or_create(args.provider, 'throttle')
  local providers_fault = record_failure(provider, job)
  note_wait(job, batch, provider)
  -- With few jobs under way, an outage shows only in that nothing has got through since this one first failed.
  if not job.failures then job.failing_since = provider.failing_since end
  local is_last_try = (job.failures or 0) + 1 >= MAX_FAILURES
  if batch and is_last_try and job.failing_since == provider.failing_since and (provider.streak or 0) > 1 then
    providers_fault = true
  end
  if args.fault == 'timeout' then add(job, 'timeouts', 1) end
  -- Someone is waiting for a single job, so it does not sit out an outage as a batch does.
  if args.fault ~= 'rate_limit' and not (providers_fault and batch) then add(job, 'failures', 1) end

  if (job.failures or 0) >= MAX_FAILURES or (job.timeouts or 0) >= MAX_TIMEOUTS then return { 'exhausted' } end
  if providers_fault and now - provider.failing_since >= args.outage_ms then return { 'outage' } end
  local charged = { calls = 1, usd = (job.spent_usd or 0) - usd_before, tokens = (job.spent_tokens or 0) - tokens_before }
  local waste = batch and describe_waste(batch, charged)
  if waste then
    halt_for_fault(job, batch, waste)
    return { 'parked' }
  end
  detach(job)
  wake(job, max(now + delay_ms(job.failures or 0), provider.blocked_until or 0), 'Waiting to try again. ' .. args.cause)
  return { 'parked' }
end)
