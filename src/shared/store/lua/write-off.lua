-- Takes unconfirmed spend off a batch and every account above it.
-- args: batch, lines (of the history, each with the amounts to take off), unconfirmed_usd and unconfirmed_tokens (the
-- batch's, as they were read), request (a random id), archived, since. Replies 'done', or 'changed' since they were read.
--@include ledger arrivals

local refusal = outdated({ args.batch }) or bring_in()
if refusal then return refusal end
local batch = records[args.batch]
if batch and batch.written_off_by == args.request then return { 'done' } end
if not batch or (batch.unconfirmed_usd or 0) ~= args.unconfirmed_usd or (batch.unconfirmed_tokens or 0) ~= args.unconfirmed_tokens then
  return { 'changed' }
end
note(batch).written_off_by = args.request
for _, line in ipairs(args.lines) do
  for _, account in ipairs(payers_of[batch]) do add_unconfirmed(line.day, account, -line.usd, -line.tokens, 0) end
  add(models[batch.label], 'corrected_usd', line.usd)
  news[#news + 1] = {
    kind = 'spend', day = line.day, owner = batch.owner, customer = batch.customer, batch = batch.id, model = line.model,
    tier = line.tier, tool = line.tool, unconfirmed_usd = -line.usd, unconfirmed_tokens = -line.tokens, written_off_usd = line.usd,
  }
end
return { 'done' }
