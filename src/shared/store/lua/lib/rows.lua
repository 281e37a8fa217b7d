-- A row's id follows from its batch's id and its number, which starts at 1. ids.ts has the same rule.
local function row_id(batch, number)
  return string.format('job_%s_%06d', string.sub(batch.id, #'batch_' + 1), number)
end
