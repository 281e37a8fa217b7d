-- Finish before starting. Under a shared budget a job that is under way reserves what it will still cost, with its
-- sub-agents, on every account above it. Others start only in the room that is left. Only holds guarantee a budget.
--
-- A job's `share` and an account's `reserved`, which is the sum of the shares under it, have the same fields:
--   usd, tokens            what is reserved
--   single_usd, idle_usd   the part that single jobs have, and that of jobs that wait for their caller
--   jobs, moving, singles  how many have a share, how many of those do not wait, and how many of these are single jobs
--   invested               the tokens that they have spent
--@include estimates

-- The share of a job that is too small to matter. It adds nothing, but a real one may take its place without waiting.
local EMPTY_SHARE = {}

local function set_share(root, share)
  local before = root.share
  if before == share then return end
  touch(root).share = share
  if not (before and before.jobs) and not (share and share.jobs) then return end
  local payers = payers_of[root]
  for i = 2, #payers do
    local reserved = payers[i].reserved or {}
    for field, amount in pairs(before or {}) do reserved[field] = (reserved[field] or 0) - amount end
    for field, amount in pairs(share or {}) do reserved[field] = (reserved[field] or 0) + amount end
    touch(payers[i]).reserved = reserved.jobs > 0 and reserved or nil
  end
end

local function is_under_shared_budget(root)
  local payers = payers_of[root]
  for i = 2, #payers do
    if payers[i].budget_usd or payers[i].budget_tokens then return true end
  end
end

local function share_for(root)
  local usd, moves = max(0, estimate(root, USD) or 0), root.status ~= 'waiting'
  return {
    usd = usd,
    tokens = max(0, estimate(root, TOKENS) or 0),
    single_usd = not root.batch and usd or nil,
    idle_usd = not moves and usd or nil,
    jobs = 1,
    moving = moves and 1 or nil,
    singles = moves and not root.batch and 1 or nil,
    invested = invested(root, TOKENS),
  }
end

-- Someone is waiting for a single job, so it need not leave room for rows. They stand back for it instead.
local function reserved_against(root, reserved, unit)
  return root.batch and reserved[unit.name] or (unit == USD and reserved.single_usd) or 0
end

-- The first account that has no room for this share, if any has none. Where nothing moves, one job always may, so that
-- the last of a budget is used. `is_alone` says whether this is that job. Nor does a single job wait for answers that
-- may never come: it may start when no other single job moves.
local function account_without_room(root, share, is_alone)
  local payers = payers_of[root]
  for i = 2, #payers do
    local account = payers[i]
    local reserved = account.reserved
    local is_exempt = not reserved or (is_alone and (reserved.moving or 0) == 0) or (not root.batch and (reserved.singles or 0) == 0)
    for _, unit in ipairs(is_exempt and {} or UNITS) do
      if reserved_against(root, reserved, unit) + share[unit.name] > unspent(account, unit) then return account end
    end
  end
end

-- Estimates grow. When an account has promised more than it has, the jobs that have spent the least stand back.
local function overcommitted_account(root, invested_before)
  local TOLERANCE = 1.2
  local payers = payers_of[root]
  for i = 2, #payers do
    local account = payers[i]
    local reserved = account.reserved
    local others = root.batch and (reserved.moving or 0) - 1 or (reserved.singles or 0) - 1
    if others > 0 and invested_before * reserved.jobs <= reserved.invested - root.share.invested + invested_before then
      for _, unit in ipairs(UNITS) do
        if reserved_against(root, reserved, unit) > TOLERANCE * unspent(account, unit) then return account end
      end
    end
  end
end

-- A job can be paused by itself while its sub-agents work on. A share would then keep room, and count as moving, for
-- work that cannot finish.
local function may_reserve(root)
  return root.status ~= 'paused' and not root.in_backlog and is_under_shared_budget(root)
end

local function takes_a_sliver(root, account, unit)
  local SLIVER = 1 / 20
  local room = unspent(account, unit) - (account.reserved and account.reserved[unit.name] or 0)
  return (estimate(root, unit) or UNLIMITED) * ((account.admitted or 0) + 1) <= SLIVER * room
end

-- Whether all the jobs under way, were they of this size, would take only a sliver of the room that is left.
-- Others then reserve as if these were not there. Each is judged again before its next call.
local function is_negligible(root)
  local payers = payers_of[root]
  for i = 2, #payers do
    local account = payers[i]
    if account.budget_usd and not takes_a_sliver(root, account, USD) then return false end
    if account.budget_tokens and not takes_a_sliver(root, account, TOKENS) then return false end
  end
  return true
end

-- Brings a job's share up to date before a call. Returns the account for whose room it has to wait, if any.
-- Any number of jobs can wait for a round or for their caller, so none of those is negligible.
local function renew_share(root, is_deferred)
  if not may_reserve(root) then return set_share(root, nil) end
  if root.admitted and not is_deferred and is_negligible(root) then return set_share(root, EMPTY_SHARE) end
  local share, before = share_for(root), root.share
  if not before then
    local account = account_without_room(root, share, true)
    return account or set_share(root, share)
  end
  set_share(root, share)
  local account = overcommitted_account(root, before.invested or share.invested)
  if account then set_share(root, nil) end
  return account
end
