-- What every script starts with: its calls, and records.
--
-- KEYS[1] is the prefix of all our keys, and ARGV[1] the caller's clock. ARGV[2] lists one or more calls, each as its
-- arguments and its payloads, which are stored unread.
-- A record is one MessagePack map, which keeps money exact where JSON would not. Calls change records in memory, and
-- each is written once at the end, so calls that arrive together share the work on their batch and the pool.

local prefix, now = KEYS[1], tonumber(ARGV[1])
local args, payloads
local loaded, changed, before_commit = {}, {}, {}

local function load(id)
  local record = loaded[id]
  if record == nil then
    local packed = redis.call('GET', prefix .. id)
    record = packed and cmsgpack.unpack(packed)
    loaded[id] = record
  end
  return record
end

local function touch(record)
  changed[record.id] = record
  return record
end

local function create(record)
  loaded[record.id] = record
  return touch(record)
end

local function load_or_create(id)
  return load(id) or create({ id = id })
end

local function forget(record)
  loaded[record.id], changed[record.id] = false, nil
  redis.call('UNLINK', prefix .. record.id)
end

-- An absent counter is zero, and zero is not stored.
local function add(record, field, amount)
  if not amount or amount == 0 then return end
  local sum = (record[field] or 0) + amount
  record[field] = sum ~= 0 and sum or nil
  changed[record.id] = record
end

-- Replies with a list of the calls' replies. One that breaks gets 'broke', and spoils no other.
local function serve(script)
  local calls, replies = cmsgpack.unpack(ARGV[2]), {}
  for i = 1, #calls, 2 do
    args, payloads = calls[i], calls[i + 1]
    local ok, reply = pcall(script)
    replies[#replies + 1] = ok and reply or { 'broke', type(reply) == 'table' and reply.err or tostring(reply) }
  end
  for record, finish in pairs(before_commit) do finish(record) end
  for id, record in pairs(changed) do redis.call('SET', prefix .. id, cmsgpack.pack(record)) end
  return replies
end
