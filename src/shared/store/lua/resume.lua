-- Lifts every pause of a batch or the pool, and sets a batch's budget. args: id, budget, deadline.
-- Replies 'done', 'budget_too_low', 'changed' (cancelled or removed) or 'too_late'.
--@include intake parking scopes

if is_too_late() then return { 'too_late' } end
local scope = args.id == 'pool' and periodic('pool') or records[args.id]
if not scope or scope.cancel_detail or scope.removed then return { 'changed' } end
if args.budget then
  if is_below_commitments(scope, args.budget) then return { 'budget_too_low' } end
  set_budget(scope, args.budget)
end
-- A trial that a pause cut short is still to be run, or its forecast would never be seen.
local is_trial_pending = scope.status == 'paused' and (scope.admitted or scope.paused or not is_trial_over(scope))
if not is_trial_pending then scope.first = nil end
touch(scope).halt, scope.halt_cause, scope.streaks, scope.waste = nil, nil, nil, nil
if scope.total then
  redis.call('ZADD', prefix .. 'feeding', 'NX', 0, scope.id)
  review(scope)
end
if scope.tickets then
  open_gate(scope)
  pass_gate(scope)
end
return { 'done' }
