-- Starts a new invocation of ended jobs. args: deadline, request (a random id), afresh, and
-- jobs [{ id, generation (as it was read), budget, label, hooked, unpriced }], archived, since.
-- The payloads are the entry for each log, and their new specs.
-- Replies with a refusal, or 'done' and a word for each job: 'reopened', 'changed' (since it was read) or 'budget_too_low'.
--@include arrivals outcomes

-- Rows beyond this many wait for their turn in the archive.
local LONGEST_BACKLOG = 500

local function reopen(job, change, spec)
  if job and job.reopened_by == args.request then return 'reopened' end
  if not job or job.generation ~= change.generation or not ENDED[job.status] or job.removed or job.erased then return 'changed' end
  local batch = job.batch and records[job.batch]
  if batch and (batch.cancel_detail or batch.removed) then return 'changed' end
  if change.budget and is_below_commitments(job, change.budget) then return 'budget_too_low' end

  if change.budget then set_budget(job, change.budget) end
  if batch then withdraw_outcome(batch, job, args.afresh) end
  job.reopened_by, job.label, job.hooked, job.unpriced = args.request, change.label, change.hooked, job.unpriced or change.unpriced
  job.stop_reason, job.error_code, job.finished_at, job.begun, job.ran_ms = nil, nil, nil, nil, nil
  job.tool_deaths, job.deaths_alone = nil, nil
  job.before = { usd = job.spent_usd, tokens = job.spent_tokens }
  forget_tries(job)
  redis.call('SET', prefix .. job.id .. ':spec', spec)
  append(job, payloads[1])
  join_backlog(job)
  if batch then
    redis.call('SADD', prefix .. batch.id .. ':open', job.id)
    job.leaving = redis.call('ZCARD', prefix .. batch.id .. ':backlog') > LONGEST_BACKLOG or nil
  end
  return 'reopened'
end

local ids, replies = {}, { 'done' }
for i, change in ipairs(args.jobs) do ids[i] = change.id end
local refusal = too_late() or outdated(ids) or bring_in()
if refusal then return refusal end
for i, change in ipairs(args.jobs) do replies[i + 1] = reopen(records[change.id], change, payloads[i + 1]) end
return replies
