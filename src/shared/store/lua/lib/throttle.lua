-- The record of a provider or a tool that all workers share: its rate limits, its calls in flight, and its breaker.
--@include breaker

-- Providers may enforce a minute's limit by the second, and a refusal stops everyone for a while. So buckets fill a
-- little below the rate and hold only a moment's worth. Tokens may run into debt, as a call's size is known afterwards.
local SHARE_PER_MS, BURST_MS = 0.94 / 60000, 40

local function refill(throttle)
  local elapsed_ms = max(0, now - (throttle.refilled_at or 0))
  local requests, tokens = throttle.requests_per_minute, throttle.tokens_per_minute
  if requests then
    throttle.requests = min((throttle.requests or 0) + elapsed_ms * requests * SHARE_PER_MS, 1 + BURST_MS * requests / 60000)
  end
  if tokens then
    throttle.tokens = min((throttle.tokens or 0) + elapsed_ms * tokens * SHARE_PER_MS, BURST_MS * tokens / 60000)
  end
  throttle.refilled_at = max(now, throttle.refilled_at or 0)
end

-- Whether one more call may go after those in `ahead`.
local function lets_through(throttle, ahead, skips_backoff)
  if now < (throttle.blocked_until or 0) and not skips_backoff then return false end
  refill(throttle)
  return (throttle.in_flight or 0) + ahead.calls < (is_open(throttle) and 1 or throttle.max_concurrent or math.huge)
    and (not throttle.requests_per_minute or throttle.requests >= ahead.calls + 1)
    and (not throttle.tokens_per_minute or throttle.tokens >= ahead.likely_tokens)
end

local function enter_throttle(throttle, likely_tokens)
  add(throttle, 'in_flight', 1)
  if throttle.requests_per_minute then add(throttle, 'requests', -1) end
  if throttle.tokens_per_minute then add(throttle, 'tokens', -likely_tokens) end
end
