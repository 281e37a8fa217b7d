--@allow-oom
-- Marks ended jobs or batches as removed, which the archive carries out. args: ids, archived, since.
-- With a payload it erases a row, which keeps its record and gets that as its spec. Replies 'done' or 'open'.
--@include arrivals

local refusal = outdated(args.ids) or bring_in()
if refusal then return refusal end
local reply = 'done'
for _, id in ipairs(args.ids) do
  local work = records[id]
  if work and (not work.finished_at or work.deferred_calls) then
    reply = 'open'
  elseif work and not (work.row and records[work.batch] or work).removed then
    redis.call('UNLINK', prefix .. id .. ':log', prefix .. id .. ':spec', prefix .. id .. ':about')
    note(work).logged, work.log_start, work.log_bytes, work.detail = nil, nil, nil, nil
    if work.row then
      -- Its batch may show its error, which can quote it.
      local shown = work.error_code and (records[work.batch].failed_with or {})[work.error_code]
      if shown and shown.row == work.row then note(records[work.batch]).failed_with[work.error_code] = { count = shown.count } end
      work.erased, work.detail = true, 'Its input, transcript and answer have been erased.'
      redis.call('SET', prefix .. id .. ':spec', payloads[1])
    else
      work.removed = true
      if work.kind == 'batch' then add(load_or_create('tally', 'tally'), 'batches_' .. work.status, -1) end
      if work.idempotency then redis.call('UNLINK', prefix .. 'idempotency:' .. work.idempotency) end
    end
  end
end
return { reply }
