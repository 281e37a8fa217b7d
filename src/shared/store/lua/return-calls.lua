-- Books deferred calls that have come back, and enqueues the jobs that still wait for them.
-- args: calls [{ job, settlement }], archived, since. The payloads are their log entries, empty for a call that was not made.
--@include ledger arrivals deferred

local ids = {}
for i, call in ipairs(args.calls) do ids[i] = call.job end
local refusal = outdated(ids) or bring_in()
if refusal then return refusal end

for i, call in ipairs(args.calls) do
  local job, id = records[call.job], call.settlement.hold
  if job then
    move_hold(note(job), id, 'deferred', 'holds')
    settle(job, call.settlement)
    if job.batch then refresh_status(records[job.batch]) end
  end
  if job and job.awaits_call == id then
    if payloads[i] ~= '' then append(job, payloads[i]) end
    detach(job)
    if not job.parent then set_admitted(job, true) end
    enqueue(job)
  end
end
return { 'done' }
