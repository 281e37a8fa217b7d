-- Takes unconfirmed spend off a batch and every account above it. The invoice may come when the batch has been removed.
-- args: batch; payers { owner, customer, payer }; lines (of the history, each with its label and the amounts to take
-- off); request (a random id); archived, since; and as they were before the history was read, write_offs (the pool's)
-- and unconfirmed { usd, tokens } (the batch's, if it exists). Replies 'done', or 'changed' since then.
--@include ledger arrivals

local refusal = outdated({ args.batch }) or bring_in()
if refusal then return refusal end
local pool, read = standing('pool'), args.unconfirmed
local batch = read and records[args.batch]
if pool.written_off_by == args.request then return { 'done' } end
if (pool.write_offs or 0) ~= args.write_offs then return { 'changed' } end
if read and not (batch and (batch.unconfirmed_usd or 0) == read.usd and (batch.unconfirmed_tokens or 0) == read.tokens) then
  return { 'changed' }
end

touch(pool).written_off_by, pool.write_offs = args.request, args.write_offs + 1
local accounts = batch and payers_of[note(batch)] or { select(2, unpack(payers_of[args.payers])) }
for _, line in ipairs(args.lines) do
  for _, account in ipairs(accounts) do add_unconfirmed(line.day, account, -line.usd, -line.tokens, 0) end
  add(models[line.label], 'corrected_usd', line.usd)
  news[#news + 1] = {
    kind = 'spend', day = line.day, owner = args.payers.owner, customer = args.payers.customer, batch = args.batch,
    model = line.model, tier = line.tier, tool = line.tool,
    unconfirmed_usd = -line.usd, unconfirmed_tokens = -line.tokens, written_off_usd = line.usd,
  }
end
return { 'done' }
