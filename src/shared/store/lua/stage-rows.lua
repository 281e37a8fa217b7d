-- Stores some rows of a batch that nobody can see yet, and renews the upload's lease.
-- args: batch, owner, after (how many rows are stored already), rows. The payloads are their specs.
-- Replies 'staged', or 'too_late' if the lease ran out and the upload is being removed.
--@include intake rows

local LEASE_MS = 10000
local batch = records[args.batch] or args.after == 0 and create({ id = args.batch, owner = args.owner, total = 0 })
if not batch or batch.removed or batch.total < args.after then return { 'too_late' } end
if batch.total > args.after then return { 'staged' } end

local backlog = {}
for i, row in ipairs(args.rows) do
  row.row = args.after + i
  row.id, row.batch, row.owner, row.status = row_id(batch, row.row), batch.id, batch.owner, 'queued'
  create_job(row, payload(i))
  batch.unpriced = batch.unpriced or row.unpriced
  backlog[2 * i - 1], backlog[2 * i] = row.row, row.id
end
redis.call('ZADD', prefix .. batch.id .. ':backlog', unpack(backlog))
add(batch, 'total', #args.rows)
add(batch, 'queued', #args.rows)
redis.call('ZADD', prefix .. 'uploads', now + LEASE_MS, batch.id)
return { 'staged' }
