-- Calls the jobs that wait at an account or a throttle, as far as it has room for them.
--@include parking lines

local CALLED_AT_A_TIME = 128

-- The key whose turn is longest ago.
local function next_line(account)
  local key_id, found
  for id, line in pairs(account.lines or {}) do
    if not found or line.turn < found.turn or (line.turn == found.turn and id < key_id) then key_id, found = id, line end
  end
  return key_id, found
end

local function call_lines(account)
  for _ = 1, CALLED_AT_A_TIME do
    local key_id, line = next_line(account)
    if not line then return end
    local first = redis.call('ZRANGE', line_key(account.id, key_id), 0, 0, 'WITHSCORES')
    local job = records[first[1]]
    -- One that can never be paid for is called too, to learn so.
    local least = job.need.least
    local is_hopeless = least.usd > unspent(account, USD) or least.tokens > unspent(account, TOKENS)
    if is_hopeless then
      job.need = { usd = 0, tokens = 0, likely_tokens = 0 }
    elseif not fits(account, account.promised or NOBODY, job.need) then
      return
    end
    add(account, 'turn', 1)
    line.turn, line.place = account.turn, tonumber(first[2]) % ROWS_BEHIND
    step_out_of_line(job, account)
    promise(account, job.need, 1)
    job.called = true
    wake(job)
  end
end

local function call_short(account)
  if not account.short then return end
  for _, id in ipairs(redis.call('ZRANGE', prefix .. account.id .. ':short', 0, CALLED_AT_A_TIME - 1)) do
    local job = records[id]
    local root = records[job.root or id]
    local share = root.share or may_reserve(root) and share_for(root) or nil
    local crowded = share and not root.share and account_without_room(root, share, true)
    if crowded == account then return end
    if crowded then
      stand_back(job, crowded)
    else
      set_share(root, share)
      call_back(root)
    end
  end
end
