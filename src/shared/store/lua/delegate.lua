--@allow-oom
-- Starts a sub-agent, in the same step as the log entry that names it. args.child is the new job; the last payload
-- is its spec.
--@include step intake

return step(function(parent, _, spec)
  local child = create_job(args.child, spec)
  child.parent, child.batch, child.owner = parent.id, parent.batch, parent.owner
  child.rank, child.depth = parent.rank, (parent.depth or 0) + 1
  parent.children, parent.delegated = parent.children or {}, true
  parent.children[child.id] = true
  redis.call('SADD', prefix .. parent.id .. ':children', child.id)
  index('ZADD', 'work', child)
  wake(child)
end)
