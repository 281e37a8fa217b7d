--@allow-oom
-- Starts a sub-agent, in the same step as the log entry that names it. args: child (the new job), spec.
--@include step arrivals

return step(function(parent)
  local child = args.child
  child.parent, child.root = parent.id, parent.root or parent.id
  child.batch, child.owner, child.customer = parent.batch, parent.owner, parent.customer
  child.depth = (parent.depth or 0) + 1
  note(parent).children = parent.children or {}
  parent.children[child.id] = true
  enter_new(child, 'job', args.spec)
  enqueue(child)
end)
