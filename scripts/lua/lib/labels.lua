-- Counts that have a label: the kinds of failures; and, with labels that start with "+", the reasons
-- for refusals and the calls that only shadow mode let through. A script that has none to add never reads them.
--
-- window_labels holds "start:label=count,label=count,;" for each bucket of the window that has any, newest first.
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
local stored
-- What this script has yet to add to the window, and all that it has added.
local unsaved = ''
local added = ''

local function load()
  stored = stored or redis.call('HGET', request.key, 'window_labels') or ''
  return stored
end

-- Adds up the counts of each label. The kinds past the first MAX_KINDS become "other".
function labels.total(text)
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

function labels.add(text)
  unsaved = unsaved .. text
  added = added .. text
end

-- A probe and a late call are on the chart, and not in the window.
function labels.add_to_chart(text)
  added = added .. text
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
  if unsaved == '' or b.window == '' then
    return
  end
  local start = string.match(b.window, '^%d+')
  local newest, older = string.match(load(), '^' .. start .. ':([^;]*);(.*)')
  stored = start .. ':' .. labels.total((newest or '') .. unsaved) .. ';' .. (older or window.live(stored, request.policy.window))
  unsaved = ''
  record.put('window_labels', stored)
end

-- Returns all that this script has added.
function labels.added()
  return added ~= '' and labels.total(added) or ''
end

function labels.of_window()
  return labels.total(window.live(load(), request.policy.window))
end

function labels.empty_window()
  if load() ~= '' then
    stored = ''
    record.flush()
    record.drop({ 'window_labels' })
  end
end

return labels
