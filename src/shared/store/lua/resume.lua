-- Lifts every pause of a batch or the pool, and sets a batch's budget. args: id, budget, deadline, archived, since.
-- Replies 'done' with the last ticket to release, 'budget_too_low', 'changed' (cancelled or removed) or a refusal.
--@include arrivals

local refusal = too_late() or outdated({ args.id }) or bring_in()
if refusal then return refusal end
local account = args.id == 'pool' and standing('pool') or records[args.id]
if not account or account.cancel_detail or account.removed then return { 'changed' } end
if args.budget then
  if is_below_commitments(account, args.budget) then return { 'budget_too_low' } end
  set_budget(account, args.budget)
end
note(account).halt, account.halt_cause, account.streaks, account.waste = nil, nil, nil, nil
if account.kind == 'batch' then
  -- A trial that a pause cut short is still to be run, or its forecast would never be seen.
  local is_pending = account.status == 'paused' and (account.admitted or account.paused or not is_trial_over(account))
  if not is_pending then account.first = nil end
  redis.call('ZADD', prefix .. 'feeding', 'NX', 0, account.id)
  review(account)
end
release_paused(account)
return { 'done', account.released_tickets }
