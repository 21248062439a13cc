-- Counts that have a label: the kinds of failures; and, with labels that start with "+", the reasons
-- for refusals and the calls that only shadow mode let through. A script that has none to add never reads them.
--
-- window_labels and timeline_labels hold "start:label=count,label=count,;" for each bucket of the
-- window and of the timeline that has any, newest first.
local request = require('request')
local record = require('record')
local window = require('window')
local b = record.breaker

-- It is MaxKinds in internal/state.
local MAX_KINDS = 16
local PAIR = '([^=,:;]+)=(%d+),'

local labels = {}
-- Refusals by reason, which nearly every report has in an outage, are added up before they become text.
local refusals = {}
local stored = {}
-- What this script has yet to add to each field.
local unsaved = { window_labels = '', timeline_labels = '' }

local function load(field)
  stored[field] = stored[field] or redis.call('HGET', request.key, field) or ''
  return stored[field]
end

-- Adds up the counts of each label. The kinds past the first MAX_KINDS become "other".
local function total(text)
  local counts = {}
  local order = {}
  local kinds = 0
  for name, count in string.gmatch(text, PAIR) do
    local label = name
    if not counts[label] and label ~= 'other' and string.sub(label, 1, 1) ~= '+' then
      kinds = kinds + 1
      label = kinds > MAX_KINDS and 'other' or label
    end
    if not counts[label] then
      order[#order + 1] = label
    end
    counts[label] = (counts[label] or 0) + tonumber(count)
  end
  for i, label in ipairs(order) do
    order[i] = string.format('%s=%d,', label, counts[label])
  end
  return table.concat(order)
end

-- Adds what is unsaved to the newest of the buckets, and returns it.
local function save(field, buckets, length)
  if unsaved[field] == '' or buckets == '' then
    return ''
  end
  local added = total(unsaved[field])
  local start = string.match(buckets, '^%d+')
  local newest, older = string.match(load(field), '^' .. start .. ':([^;]*);(.*)')
  stored[field] = start .. ':' .. total((newest or '') .. added) .. ';' .. (older or window.live(stored[field], length))
  unsaved[field] = ''
  record.put(field, stored[field])
  return added
end

function labels.add(text)
  if text ~= '' then
    unsaved.window_labels = unsaved.window_labels .. text
    unsaved.timeline_labels = unsaved.timeline_labels .. text
  end
end

-- A probe and a late call are on the chart, and not in the window.
function labels.add_to_chart(text)
  unsaved.timeline_labels = unsaved.timeline_labels .. text
end

function labels.add_refusals(by_reason)
  for reason, calls in pairs(by_reason) do
    refusals[reason] = (refusals[reason] or 0) + calls
  end
end

function labels.save_window()
  for reason, calls in pairs(refusals) do
    labels.add(string.format('+%s=%d,', reason, calls))
  end
  refusals = {}
  save('window_labels', b.window, request.policy.window)
end

-- Returns all that this script has added.
function labels.save_timeline(length)
  return save('timeline_labels', b.timeline, length)
end

function labels.of_window()
  return total(window.live(load('window_labels'), request.policy.window))
end

function labels.empty_window()
  if load('window_labels') ~= '' then
    stored.window_labels = ''
    record.flush()
    record.drop({ 'window_labels' })
  end
end

return labels
