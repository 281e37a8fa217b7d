--@allow-oom
-- Parks a job until its deferred call has come back. args: call (the id of its hold), detail.
--@include step deferred

return step(function(job, batch)
  detach(job)
  -- The call was withdrawn while this run stalled.
  if not move_hold(job, args.call, 'holds', 'deferred') then
    enqueue(job)
    return { 'parked' }
  end
  set_status(job, 'queued', args.detail)
  note(job).awaits_call, job.resumes_when_deferred = args.call, resumes_over(batch)
  if not job.parent then
    set_admitted(job, false)
    job.leaving = true
  end
  return { 'parked' }
end)
