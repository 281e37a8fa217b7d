--@allow-oom
-- Ends a job. args.ending is { status, stop_reason, detail, error_code }; the last payload is the output.
-- Replies 'finished' with the job's turns and cost, or -1 for an unknown cost.
--@include step

return step(function(job, _, output)
  end_job(job, args.ending, output)
  return { 'finished', job.turns or 0, job.unpriced and -1 or job.cost or 0 }
end)
