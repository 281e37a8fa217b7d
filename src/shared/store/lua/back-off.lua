--@allow-oom
-- After a model call that is worth trying again, tells the provider's breaker and parks the job.
-- args: provider, fault, failure (as the breaker takes it). Replies 'parked', or 'exhausted' for the job's last try.
--@include step

local MAX_FAILURES, MAX_TIMEOUTS = 8, 5

return step(function(job, batch)
  local provider, failure = load_or_create(args.provider, 'throttle'), args.failure
  failure.again = job.failures and true
  job.failing_since = job.failures and job.failing_since or now
  -- With few jobs under way, an outage shows only in that no call has got through in all of this one's tries.
  local is_last_try = (job.failures or 0) + 1 >= MAX_FAILURES
  if batch and is_last_try and (provider.closed_at or 0) < job.failing_since then failure.threshold = 2 end
  record_failure(provider, job, failure)

  if args.fault == 'timeout' then add(job, 'timeouts', 1) end
  -- Someone is waiting for a single job, so it does not sit out an outage as a batch does.
  if not failure.limited and not (provider.open and batch) then add(job, 'failures', 1) end
  local has_waited_enough = not batch and now - provider.failing_since >= failure.outage_ms
  if has_waited_enough or (job.failures or 0) >= MAX_FAILURES or (job.timeouts or 0) >= MAX_TIMEOUTS then
    return { 'exhausted' }
  end
  detach(job)
  job.has_failed = not failure.limited or nil
  wake(job, now + backoff_ms(job.failures or 0, failure), 'Waiting to try again. ' .. failure.detail)
  return { 'parked' }
end)
