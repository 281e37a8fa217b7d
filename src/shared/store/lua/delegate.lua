--@allow-oom
-- Starts a sub-agent, in the same step as the log entry that names it. args: child (the new job), spec.
--@include step intake

return step(function(parent)
  local child = create_job(args.child, args.spec)
  child.parent, child.batch, child.owner = parent.id, parent.batch, parent.owner
  child.rank, child.depth = parent.rank, (parent.depth or 0) + 1
  parent.children, parent.delegated = parent.children or {}, true
  parent.children[child.id] = true
  redis.call('SADD', prefix .. parent.id .. ':children', child.id)
  index('ZADD', 'work', child)
  wake(child)
end)
