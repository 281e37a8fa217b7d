-- Gives a customer a budget of its own, or takes that away. args: id, budget { usd, per }, archived, since.
-- Replies 'done' with the last ticket to release.
--@include arrivals

local refusal = bring_in() or (not records[args.id] and { 'outdated' })
if refusal then return refusal end
local customer = note(standing(args.id))
local usd, per = customer.budget_usd, customer.per
customer.own_budget = args.budget
standing(args.id)
-- Jobs that are let go under the same budget would only pause again, and say so to their webhooks.
if customer.budget_usd ~= usd or customer.per ~= per then release_paused(customer) end
return { 'done', customer.released_tickets }
