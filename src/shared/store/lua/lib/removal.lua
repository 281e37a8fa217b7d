-- Removing ended work. A batch is hidden at once and taken apart by `remove-rows`.
--@include intake

local function forget_idempotency(work)
  if work.idempotency then redis.call('UNLINK', prefix .. 'idempotency:' .. work.idempotency) end
end

local function remove_job(job)
  local key = prefix .. job.id
  local removed = 1
  if job.delegated then
    for _, id in ipairs(redis.call('SMEMBERS', key .. ':children')) do removed = removed + remove_job(records[id]) end
  end
  if not job.row then index('ZREM', 'work', job) end
  forget_idempotency(job)
  redis.call('UNLINK', key .. ':spec', key .. ':log', key .. ':children')
  forget(job)
  return removed
end

local function flag_removed(batch)
  if batch.status then add(load_or_create('tally'), 'batches_' .. batch.status, -1) end
  touch(batch).status, batch.removed = nil, true
  index('ZREM', 'work', batch)
  index('ZREM', 'batches', batch)
  forget_idempotency(batch)
  redis.call('ZREM', prefix .. 'uploads', batch.id)
  redis.call('SADD', prefix .. 'removing', batch.id)
end
