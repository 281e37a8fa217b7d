-- What every script starts with: its arguments, and records.
--
-- KEYS[1] is the prefix of all our keys, ARGV[1] the caller's clock, ARGV[2] the arguments as JSON, and the rest are
-- payloads that are stored unread. A record is one MessagePack map, which keeps money exact where JSON would not.
-- Scripts change records in memory; `commit` writes each one once. keys.ts lists the keys.

local prefix, now, args = KEYS[1], tonumber(ARGV[1]), cjson.decode(ARGV[2])
local FIRST_PAYLOAD = 3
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

local function commit()
  for record, finish in pairs(before_commit) do finish(record) end
  for id, record in pairs(changed) do redis.call('SET', prefix .. id, cmsgpack.pack(record)) end
end
