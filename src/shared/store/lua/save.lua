--@allow-oom
-- Stores what a run has done. It works in a full Redis, because that has been paid for.
--@include step

return step()
