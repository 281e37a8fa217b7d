-- Gives a batch in its trial, and rows of it that are jobs but have not started, what a retry has changed.
-- args: batch, revision { label, unpriced, revision, guessed_mean, asks_anew }, jobs (as for `reopen-jobs`), archived,
-- since. The payloads are the batch's description, and the new specs of the jobs.
--@include arrivals

local ids = { args.batch }
for i, change in ipairs(args.jobs) do ids[i + 1] = change.id end
local refusal = outdated(ids) or bring_in()
if refusal then return refusal end
local batch, revision = records[args.batch], args.revision
if not batch or batch.removed then return { 'done' } end

note(batch).label, batch.unpriced = revision.label, batch.unpriced or revision.unpriced
if (revision.revision or 0) > (batch.revision or 0) then
  -- Rows that ran with other settings say little of what the rest will cost, or how well they will be answered.
  batch.revision, batch.guessed_mean = revision.revision, revision.guessed_mean
  batch.ran_rows, batch.ran_usd, batch.ran_squares, batch.costs, batch.cap, batch.replies = nil, nil, nil, nil, nil, nil
  if revision.asks_anew then
    batch.to_reuse, batch.asked_anew_at, batch.outdated_rows = nil, batch.revision, nil
    add(batch, 'outdated_rows', (batch.completed or 0) + (batch.stopped or 0) + (batch.failed or 0))
  end
end
redis.call('SET', prefix .. batch.id .. ':about', payloads[1])

for i, change in ipairs(args.jobs) do
  local job = records[change.id]
  if job and not (ENDED[job.status] or job.attempt or job.holds or job.deferred or job.turns) then
    job.revision = batch.revision
    note(job).label, job.hooked, job.unpriced = change.label, change.hooked, job.unpriced or change.unpriced
    if change.budget and not is_below_commitments(job, change.budget) then set_budget(job, change.budget) end
    redis.call('SET', prefix .. job.id .. ':spec', payloads[i + 1])
  end
end
return { 'done' }
