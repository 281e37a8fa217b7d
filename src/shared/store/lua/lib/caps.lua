-- What a call needs at a given output cap, and what cap a budget allows.
--@include scopes

local function need_at(call, cap)
  return {
    usd = call.input_usd + math.max(0, math.ceil(cap * call.usd_per_output_token - 1e-4)),
    tokens = call.input_tokens + cap,
    likely_tokens = call.likely_tokens,
  }
end

-- The largest cap that a share of a scope's unspent budget pays for. Negative if it does not even pay for the input.
local function cap_within(call, scope, share)
  local cap = scope.budget_tokens and unspent(scope, TOKENS) * share - call.input_tokens or math.huge
  if scope.budget_usd then
    local usd = unspent(scope, USD) * share - call.input_usd
    if usd < 0 then return -1 end
    if usd < cap * call.usd_per_output_token then cap = usd / call.usd_per_output_token end
  end
  return math.floor(cap)
end

-- Holds at a cap that nobody chose would keep most of a batch waiting for money that is never spent.
local function wanted_cap(call, batch)
  if call.cap_is_set or not (batch and batch.longest_reply) then return call.cap end
  local cap, budgeted = call.cap, budgets_over(batch)
  for i = 1, #budgeted do cap = math.min(cap, cap_within(call, budgeted[i], 0.5 / (batch.admitted or 1))) end
  return math.min(call.cap, math.max(cap, 4 * batch.longest_reply, 64, call.least_cap))
end
