-- Reads and writes a breaker's hash. internal/store/README.md describes the fields.
local request = require('request')

local TEXT_FIELDS = 20
local FIELDS = {
  'state', 'generation', 'window', 'series', 'leases', 'trip', 'note', 'declared', 'conflict', 'live',
  'latency', 'latency_before', 'votes', 'controller', 'bucket', 'quota', 'file', 'file_before', 'sweep_cursor',
  'cooldown_cause',
  -- The rest are integers.
  'written_at', 'skew', 'version', 'notice', 'transitions', 'epoch', 'since', 'ends_at', 'down_since', 'cooldown',
  'healthy_at', 'ramp', 'busy', 'run', 'run_since', 'retry_after', 'retry_after_at', 'probe_successes', 'probe_at',
  'good_reports', 'strikes', 'suspects', 'forced', 'declared_at', 'declaration', 'declared_by_caller', 'enforced_at',
  'conflict_at', 'file_at', 'members', 'next_sweep', 'locally_open_at', 'events', 'next_index', 'latency_at',
  'roll_full_at', 'rejoined_at', 'series_length', 'standing_read_at', 'success_at', 'newly_stuck', 'stuck_at',
  'stuck_after', 'fair_deadline', 'learn_at', 'crowded_at',
}
-- These are read only by a script that needs them.
local RARE_FIELDS = { 'window_labels', 'older_series', 'last_action', 'last_edit' }
local HISTORY = 100
-- unpack fails on long lists, so commands are sent in slices.
local SLICE = 1000

local stored = redis.call('HMGET', request.key, unpack(FIELDS))
local b = {}
for i = 1, TEXT_FIELDS do
  stored[i] = stored[i] or ''
  b[FIELDS[i]] = stored[i]
end
for i = TEXT_FIELDS + 1, #FIELDS do
  stored[i] = stored[i] and tonumber(stored[i]) or 0
  b[FIELDS[i]] = stored[i]
end

-- After the server's clock steps back, the breaker's runs on from where it was.
-- Merely clamping it would hold a circuit open for the length of the step.
local stepped_back = b.written_at - request.clock > b.skew
b.skew = math.max(b.skew, b.written_at - request.clock)
request.now = request.clock + b.skew

local record = { breaker = b, history_length = HISTORY, stepped_back = stepped_back }
local writes = {}

local function send(command, list)
  for first = 1, #list, SLICE do
    redis.call(command, request.key, unpack(list, first, math.min(first + SLICE - 1, #list)))
  end
end

-- Queues a field that is not one of FIELDS.
function record.put(field, value)
  writes[#writes + 1] = field
  writes[#writes + 1] = value
end

function record.drop(fields)
  send('HDEL', fields)
end

-- Writes the queued fields now.
function record.flush()
  send('HSET', writes)
  writes = {}
end

-- Writes what changed. A zero or empty field is not stored.
function record.save()
  local emptied = {}
  for i = 1, #FIELDS do
    local value = b[FIELDS[i]]
    if value ~= stored[i] then
      if value == 0 or value == '' then
        emptied[#emptied + 1] = FIELDS[i]
      elseif i > TEXT_FIELDS then
        record.put(FIELDS[i], string.format('%d', value))
      else
        record.put(FIELDS[i], value)
      end
    end
  end
  record.flush()
  send('HDEL', emptied)
end

-- Appends as much of the hash as the caller asked for, as field, value pairs.
-- It leaves out the members, which may be thousands.
function record.describe(reply)
  if request.detail == 'none' then
    return
  end
  for i, field in ipairs(FIELDS) do
    if b[field] ~= 0 and b[field] ~= '' then
      reply[#reply + 1] = field
      reply[#reply + 1] = i > TEXT_FIELDS and string.format('%d', b[field]) or b[field]
    end
  end
  local fields = { unpack(RARE_FIELDS) }
  if request.detail == 'history' then
    fields[#fields + 1] = 'older_actions'
    for i = 1, math.min(b.events, HISTORY) do
      fields[#fields + 1] = string.format('h:%d', i - 1)
    end
  end
  local values = redis.call('HMGET', request.key, unpack(fields))
  for i, field in ipairs(fields) do
    if values[i] then
      reply[#reply + 1] = field
      reply[#reply + 1] = values[i]
    end
  end
end

return record
