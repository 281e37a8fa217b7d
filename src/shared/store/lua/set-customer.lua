-- Gives a customer a budget of its own, or takes that away. args: id, budget { usd, per }, archived, since.
-- Replies 'done' with the last ticket to release.
--@include arrivals

local refusal = bring_in()
if refusal then return refusal end
local customer = note(records[args.id])
customer.own_budget = args.budget
release_paused(customer)
return { 'done', customer.released_tickets }
