-- What scripts that accept new work have in common.
--@include job-status

-- The API gives up on a request that Redis does not answer. One that arrives after that must not start work.
local function is_too_late()
  local time = redis.call('TIME')
  return time[1] * 1000 + time[2] / 1000 > args.deadline
end

-- Answers for a request whose Idempotency-Key has been used, or claims the key for `id`.
local function replay(id)
  if not args.idempotency then return end
  local key = prefix .. 'idempotency:' .. args.idempotency.key
  local first = redis.call('HMGET', key, 'id', 'fingerprint')
  if first[1] then return { first[2] == args.idempotency.fingerprint and 'accepted' or 'mismatch', first[1] } end
  redis.call('HSET', key, 'id', id, 'fingerprint', args.idempotency.fingerprint)
end

-- Ids start with their time, so that an index in lexical order is one by age.
local function index(command, name, work)
  local kind, suffix = string.match(work.id, '^(%a+)_(.+)$')
  for _, key in ipairs({ name, work.owner and name .. ':' .. work.owner }) do
    if command == 'ZADD' then
      redis.call('ZADD', prefix .. key, 0, suffix .. ':' .. kind)
    else
      redis.call('ZREM', prefix .. key, suffix .. ':' .. kind)
    end
  end
end

-- `job` is { id, label, budget_usd, budget_tokens, hooked, unpriced } and its place among other work.
local function create_job(job, spec)
  job.created_at, job.wake = now, 1
  redis.call('SET', prefix .. job.id .. ':spec', spec)
  return create(job)
end
