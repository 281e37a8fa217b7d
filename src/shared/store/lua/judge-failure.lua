--@allow-oom
-- Whether a tool's failure was the call's own or part of an outage, going by how other calls have fared since.
-- args: tool, failed_at, is_likely_outage. Replies 'own', 'outage', or 'undecided' while that may still show.
--@include step

local PATIENCE_MS = 60000

return step(function(job, batch)
  local tool = load_or_create(args.tool, 'throttle')
  if tool.open or (tool.down_until or 0) >= args.failed_at then return { 'outage' } end
  if (tool.worked_at or 0) > args.failed_at then return { 'own' } end
  local is_alone = (batch.running or 0) <= 1 and (job.tool_tries or 0) >= 2
  if not is_alone and now - args.failed_at < PATIENCE_MS then return { 'undecided' } end
  if not args.is_likely_outage and (tool.streak or 0) < FEWEST_JOBS_OF_AN_OUTAGE then return { 'own' } end
  touch(tool).open, tool.failed_at, tool.failing_since = true, now, tool.failing_since or now
  return { 'outage' }
end)
