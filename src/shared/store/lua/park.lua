--@allow-oom
-- Ends a run and leaves its job open. args.awaits says what for:
--   'next_worker'  to be picked up again at once
--   'answered'     for its sub-agents, and for its caller if args.pending lists calls
--   'tool_retry'   a moment, before a tool that failed is called again
--   'mended'       until someone continues its batch, which is halted with args.detail
--@include step

return step(function(job, batch)
  charge_open_holds(job)
  local tool_is_down = args.awaits == 'tool_retry' and batch and tripped_streak(batch, '^tool:')
  if tool_is_down and job.row then
    join_backlog(job, args.detail)
  elseif tool_is_down or args.awaits == 'mended' then
    halt_for_fault(job, batch, args.detail)
  elseif args.awaits == 'tool_retry' then
    detach(job)
    add(job, 'tool_tries', 1)
    wake(job, now + 1000, args.detail)
  elseif args.awaits == 'answered' and not job.delivered then
    detach(job)
    job.awaiting, job.pending = true, args.pending
    follow_children(job)
  else
    -- Also for an answer that arrived during this run: the next run reads it from the log.
    detach(job)
    wake(job)
  end
  return { 'parked' }
end)
