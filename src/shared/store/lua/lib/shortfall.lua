-- Tells a person why a budget cannot pay for a call.
--@include scopes

local function amount_text(unit, amount)
  if unit.name == 'tokens' then return string.format('%d tokens', amount) end
  return '$' .. string.gsub(string.format('%.9f', amount / 1e9), '(%.%d%d%d-)0*$', '%1')
end

local function describe_shortfall(job, scope, need)
  local unit = need.tokens > unspent(scope, TOKENS) and TOKENS or USD
  local owner = scope == job and "The job's"
    or scope.id == job.batch and "The batch's"
    or scope.id == 'pool' and "The pool's"
    or scope.period and 'The key ' .. string.sub(scope.id, #'key:' + 1) .. "'s"
    or "The parent job's"
  return string.format(
    '%s budget of %s%s cannot pay for the next call, which may take %s: %s spent, %s of that unconfirmed.',
    owner,
    amount_text(unit, scope[unit.budget]),
    scope.per and ' a ' .. scope.per or '',
    amount_text(unit, need[unit.name]),
    amount_text(unit, scope[unit.spent] or 0),
    amount_text(unit, scope['unconfirmed_' .. unit.name] or 0)
  )
end
