--@allow-oom
-- Passes on a piece of a streamed reply, with the length of the log, which places it among the stored events.
-- args: job, token. The payload is the text, as JSON.

local job = records[args.job]
if not job or job.token ~= args.token then return { 'fenced' } end
redis.call('PUBLISH', prefix .. job.id .. ':text', '[' .. job.logged .. ',' .. payloads[1] .. ']')
return { 'done' }
