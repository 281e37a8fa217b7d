-- Tells a person why a budget cannot pay for a call.
--@include accounts

local function amount_text(unit, amount)
  if unit.name == 'tokens' then return string.format('%d tokens', amount) end
  return '$' .. string.gsub(string.format('%.9f', amount / 1e9), '(%.%d%d%d-)0*$', '%1')
end

local function describe_shortfall(job, account, need)
  local unit = need.tokens > unspent(account, TOKENS) and TOKENS or USD
  local owner = account == job and "The job's"
    or account.id == job.batch and "The batch's"
    or account.id == 'pool' and "The pool's"
    or account.kind == 'customer' and "The customer's"
    or account.kind == 'key' and 'The key ' .. string.sub(account.id, #'key:' + 1) .. "'s"
    or "The parent job's"
  return string.format(
    '%s budget of %s%s cannot pay for the next call, which may take %s: %s spent, %s of that unconfirmed.',
    owner,
    amount_text(unit, account[unit.budget]),
    account.per and ' a ' .. account.per or '',
    amount_text(unit, need[unit.name]),
    amount_text(unit, counted(account, unit.spent)),
    amount_text(unit, counted(account, 'unconfirmed_' .. unit.name))
  )
end
