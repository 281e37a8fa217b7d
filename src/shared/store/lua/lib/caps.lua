-- What a call needs at a given output cap, and what cap a budget allows.
--@include accounts

local function need_at(call, cap)
  return {
    usd = call.input_usd + max(0, math.ceil(cap * call.usd_per_output_token - 1e-4)),
    tokens = call.input_tokens + cap,
    likely_tokens = call.likely_tokens,
  }
end

-- The largest cap that these amounts pay for. Negative if they do not even pay for the input.
local function cap_within(call, usd, tokens)
  local cap, usd_for_output = tokens - call.input_tokens, usd - call.input_usd
  if usd_for_output < 0 then return -1 end
  if usd_for_output < cap * call.usd_per_output_token then cap = usd_for_output / call.usd_per_output_token end
  return math.floor(cap)
end

-- Holds at a cap that nobody chose would keep most of a batch waiting for money that is never spent.
local function wanted_cap(call, batch, usd, tokens)
  if call.cap_is_set or not batch.longest_reply then return call.cap end
  local share = 0.5 / (batch.admitted or 1)
  return min(call.cap, max(cap_within(call, usd * share, tokens * share), 4 * batch.longest_reply, 64, call.least_cap))
end
