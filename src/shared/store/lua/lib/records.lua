-- What every script starts with: its calls, and records.
--
-- KEYS[1] is the prefix of all our keys, and ARGV[1] the caller's clock. ARGV[2] lists one or more calls, each as its
-- script, its arguments and its number of payloads. The payloads follow, and are stored unread.
-- A record is one MessagePack map, which keeps money exact where JSON would not. Calls change records in memory, and
-- each is written once at the end, so calls that arrive together share the work on their batch and the pool.

local prefix, now, min, max = KEYS[1], tonumber(ARGV[1]), math.min, math.max
local args, first_payload, last_payload
local changed, before_commit = {}, {}

local function payload(number)
  return ARGV[first_payload + number - 1]
end

-- A table that works out each of its values when it is first asked for.
local function lazy(compute)
  return setmetatable({}, {
    __index = function(known, key)
      local value = compute(key)
      known[key] = value
      return value
    end,
  })
end

-- By id. False for one that does not exist.
local records = lazy(function(id)
  local packed = redis.call('GET', prefix .. id)
  local record = packed and cmsgpack.unpack(packed)
  if record then record.id = id end
  return record
end)

local function touch(record)
  changed[record] = true
  return record
end

local function create(record)
  records[record.id] = record
  return touch(record)
end

local function load_or_create(id)
  return records[id] or create({ id = id })
end

local function forget(record)
  records[record.id], changed[record] = false, nil
  redis.call('UNLINK', prefix .. record.id)
end

-- An absent counter is zero, and zero is not stored.
local function add(record, field, amount)
  if not amount or amount == 0 then return end
  local sum = (record[field] or 0) + amount
  record[field] = sum ~= 0 and sum or nil
  changed[record] = true
end

local function commit()
  local writes, count = {}, 0
  for record in pairs(changed) do
    writes[count + 1] = prefix .. record.id
    -- The key says it already, and each field costs every script that reads the record.
    record.id = nil
    writes[count + 2], count = cmsgpack.pack(record), count + 2
  end
  for from = 1, count, 1000 do redis.call('MSET', unpack(writes, from, min(from + 999, count))) end
end

-- Replies with a list of the calls' replies. One that breaks gets 'broke', and spoils no other.
local function serve(scripts)
  local calls, replies = cmsgpack.unpack(ARGV[2]), {}
  last_payload = 2
  for i = 1, #calls, 3 do
    args, first_payload, last_payload = calls[i + 1], last_payload + 1, last_payload + calls[i + 2]
    local ok, reply = pcall(scripts[calls[i]])
    replies[#replies + 1] = ok and reply or { 'broke', type(reply) == 'table' and reply.err or tostring(reply) }
  end
  for record, finish in pairs(before_commit) do finish(record) end
  commit()
  return replies
end
