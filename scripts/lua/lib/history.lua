-- A breaker's history: a ring of events in the fields h:0 to h:99, each after its serial number.
-- Failed probes in a row are folded into one event. An operator's action that
-- leaves the ring moves to the field older_actions, which has one on each line. The latest
-- action is also in last_action, and the latest live edit in last_edit.
local request = require('request')
local record = require('record')
local b = record.breaker

-- These two are OlderActions and Cause.ByOperator in internal/state.
local OLDER_ACTIONS = 20
local BY_OPERATOR = {
  forced = true, released = true, override_expired = true, reset = true, policy_edited = true, deleted = true,
}
local ENTRY = '^%d+|(%d+)|[%a_]+|([%a_]+)|([%a_]+)|'

local history = {}

local function slot(serial)
  return string.format('h:%d', serial % record.history_length)
end

local function read(serial)
  return serial >= 0 and redis.call('HGET', request.key, slot(serial)) or ''
end

local function keep_if_action(entry)
  local _, _, cause = string.match(entry, ENTRY)
  if not BY_OPERATOR[cause or ''] then
    return
  end
  local lines = { entry }
  for line in string.gmatch(redis.call('HGET', request.key, 'older_actions') or '', '[^\n]+') do
    lines[#lines + 1] = #lines < OLDER_ACTIONS and line or nil
  end
  redis.call('HSET', request.key, 'older_actions', table.concat(lines, '\n'))
end

-- Takes back the last failed probe, if nothing but the wait for the next one has followed it.
-- Returns how many probes it stood for and the time of the first, or nil.
local function take_back_failed_probe()
  local _, to, cause = string.match(read(b.events - 1), ENTRY)
  if to ~= 'half_open' or cause ~= 'cooldown_ended' and cause ~= 'probe_succeeded' then
    return nil
  end
  local entry = read(b.events - 2)
  local at, _, earlier_cause = string.match(entry, ENTRY)
  if earlier_cause ~= 'probe_failed' then
    return nil
  end
  redis.call('HDEL', request.key, slot(b.events - 1))
  b.events = b.events - 2
  local repeats, first_at = string.match(entry, '"repeats":(%d+),"first_at":(%d+)')
  return tonumber(repeats or '1'), first_at or at
end

-- The note of an event that nobody asked for.
local function own_note(cause, labels)
  local parts = {}
  parts[1] = labels and labels ~= '' and '"labels":"' .. labels .. '"' or nil
  parts[#parts + 1] = request.policy.shadow == 1 and '"shadow":true' or nil
  if cause == 'probe_failed' then
    local repeats, first_at = take_back_failed_probe()
    parts[#parts + 1] = repeats and string.format('"repeats":%d,"first_at":%s', repeats + 1, first_at) or nil
  end
  return #parts > 0 and '{' .. table.concat(parts, ',') .. '}' or ''
end

-- Keeps an entry as the latest action, and the latest live edit, if it is one.
function history.note_if_action(entry)
  local _, _, cause = string.match(entry, ENTRY)
  if BY_OPERATOR[cause or ''] then
    redis.call('HSET', request.key, 'last_action', entry)
  end
  if cause == 'policy_edited' then
    redis.call('HSET', request.key, 'last_edit', entry)
  end
end

-- Adds an event, and returns it. e has the evidence, and a note or the labels of the failures.
function history.add(to, cause, e)
  local event = string.format('%d|%s|%s|%s|%d|%d|%d|%d|%d|%d|', request.now, b.state, to, cause, e.calls or 0,
    e.failures or 0, e.slow or 0, e.failing or 0, e.members or 0, e.cooldown or 0)
    .. (e.note or own_note(cause, e.labels))
  if b.events >= record.history_length then
    keep_if_action(read(b.events))
  end
  local entry = string.format('%d|', b.events) .. event
  redis.call('HSET', request.key, slot(b.events), entry)
  history.note_if_action(entry)
  b.events = b.events + 1
  return event
end

return history
