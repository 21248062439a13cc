-- Remembers the ids of recent requests, so that a resend acts once. The ids
-- sit in 16 fields of bounded length: about the latest 4,000 are known.
local request = require('request')
local record = require('record')

local FIELD_BYTES = 3072

local seen = {}
local fields = {}

local function field_of(id)
  local field = 's:' .. string.format('%d', (string.byte(id, -1) + 3 * string.byte(id, -2)) % 16)
  fields[field] = fields[field] or redis.call('HGET', request.key, field) or ','
  return field
end

function seen.has(id)
  local field = field_of(id)
  return string.find(fields[field], ',' .. id .. ',', 1, true) ~= nil
end

-- Reports whether id is new, and remembers it.
function seen.first(id)
  if seen.has(id) then
    return false
  end
  local field = field_of(id)
  fields[field] = string.sub(',' .. id .. fields[field], 1, FIELD_BYTES)
  record.put(field, fields[field])
  return true
end

return seen
