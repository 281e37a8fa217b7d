-- What every script starts with: its calls, records, and the feed of changes that the archive follows.
--
-- KEYS[1] is the prefix of all our keys, and ARGV[1] the caller's clock. ARGV[2] lists one or more calls, each as its
-- script, its arguments and its payloads, which are stored unread. A payload that is a number is that place in ARGV.
-- A record is one MessagePack map, which keeps money exact where JSON would not. Calls change records in memory, and
-- each is written once at the end, so calls that arrive together share the work on their batch and the pool.

local prefix, now, min, max = KEYS[1], tonumber(ARGV[1]), math.min, math.max
local args, payloads
local changed, before_commit = {}, {}
-- For the feed: records to archive as they are when the script ends, and lines of spend and events.
local noted, news = {}, {}
-- Set by a script whose changes the archive need not hear of.
local is_tidying = false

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

local function unpack_record(id, packed)
  local record = packed and cmsgpack.unpack(packed)
  if record then record.id = id end
  return record
end

-- By id. False for one that is not in Redis.
local records = lazy(function(id)
  return unpack_record(id, redis.call('GET', prefix .. id))
end)

-- Runs send their calls in crowds, and one command for all their jobs costs less than one for each.
local function read_jobs_of(calls)
  local ids, keys = {}, {}
  for i = 2, #calls, 3 do
    if calls[i].token then ids[#ids + 1], keys[#ids + 1] = calls[i].job, prefix .. calls[i].job end
  end
  if #ids == 0 then return end
  for i, packed in ipairs(redis.call('MGET', unpack(keys))) do records[ids[i]] = unpack_record(ids[i], packed) end
end

local function touch(record)
  changed[record] = true
  return record
end

local function note(record)
  noted[touch(record)] = true
  return record
end

local function create(record)
  records[record.id] = record
  return touch(record)
end

local function load_or_create(id, kind)
  return records[id] or create({ id = id, kind = kind })
end

-- An absent counter is zero, and zero is not stored.
local function add(record, field, amount)
  if not amount or amount == 0 then return end
  local sum = (record[field] or 0) + amount
  record[field] = sum ~= 0 and sum or nil
  changed[record] = true
end

local function commit()
  local writes, count, entry = {}, 0, {}
  for record in pairs(changed) do
    writes[count + 1] = prefix .. record.id
    -- Work that is about to leave Redis must not change behind the archive's back.
    if noted[record] or (record.leaving and not is_tidying) then
      record.version, record.archived = (record.version or 0) + 1, nil
      writes[count + 2] = cmsgpack.pack(record)
      entry[#entry + 1] = writes[count + 2]
    else
      -- The key says it already, and each field costs every script that reads the record.
      record.id = nil
      writes[count + 2] = cmsgpack.pack(record)
    end
    count = count + 2
  end
  for _, item in ipairs(news) do entry[#entry + 1] = cmsgpack.pack(item) end
  for from = 1, count, 1000 do redis.call('MSET', unpack(writes, from, min(from + 999, count))) end
  if #entry > 0 then redis.call('XADD', prefix .. 'changes', '*', 'items', table.concat(entry)) end
end

-- Replies with a list of the calls' replies in MessagePack, where a nil may only end a list.
-- A call that breaks gets 'broke', and spoils no other.
local function serve(scripts)
  local calls, replies = cmsgpack.unpack(ARGV[2]), {}
  read_jobs_of(calls)
  for i = 1, #calls, 3 do
    args, payloads = calls[i + 1], calls[i + 2]
    for j = 1, #payloads do
      if type(payloads[j]) == 'number' then payloads[j] = ARGV[payloads[j]] end
    end
    local ok, reply = pcall(scripts[calls[i]])
    replies[#replies + 1] = ok and reply or { 'broke', type(reply) == 'table' and reply.err or tostring(reply) }
  end
  for record, finish in pairs(before_commit) do finish(record) end
  commit()
  return cmsgpack.pack(replies)
end
