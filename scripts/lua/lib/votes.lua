-- Running totals of what the members say, so that counting a quorum never reads the members.
--
-- Each total is stored as "until:stamp:marks=count;", and lapses at that time unless its members report again.
-- A vote's stamp is the epoch in which it was cast, and its marks are:
--   v a voter        c it has made calls     k it is connected     x it stands for those that have left
--   f it is failing  s its calls are slow    l its last call failed
--   u it has calls that are stuck            o its local circuit is open, and O the service has seen it fail
-- A connection's stamp is the number of the policy in code, and its marks are h, and d if it has that policy.
-- The gauges add up numbers in place of members: R calls running, U calls stuck, J calls just started, D demand.
local request = require('request')
local digits = require('digits')
local b = require('record').breaker

local votes = {}
local totals
local counts

-- What has yet to be added to the totals, by marks, stamp and end. Most of a batch's changes cancel out here.
local changes = {}

local function load()
  if not totals then
    totals = {}
    for key, ends, count in string.gmatch(b.votes, '((%d+):[^=]*)=(%d+);') do
      totals[key] = digits.value[ends] > request.now and digits.value[count] or nil
    end
  end
  for marks, stamps in pairs(changes) do
    for stamp, slots in pairs(stamps) do
      for ends, count in pairs(slots) do
        local key = digits.text[ends] .. ':' .. stamp .. ':' .. marks
        local total = (totals[key] or 0) + count
        totals[key] = total > 0 and total or nil
      end
    end
  end
  changes = {}
  return totals
end

local function within(outer, key)
  outer[key] = {}
  return outer[key]
end

function votes.add(ends, stamp, marks, count)
  if ends > request.now then
    local stamps = changes[marks] or within(changes, marks)
    local slots = stamps[digits.text[stamp]] or within(stamps, digits.text[stamp])
    slots[ends] = (slots[ends] or 0) + count
    counts = nil
  end
end

function votes.save()
  if totals or next(changes) then
    local parts = {}
    for key, count in pairs(load()) do
      parts[#parts + 1] = key .. '=' .. digits.text[count] .. ';'
    end
    b.votes = table.concat(parts)
  end
end

local function count_all()
  counts = { epoch = b.epoch, declaration = b.declaration }
  for key, count in pairs(load()) do
    local stamp, marks = string.match(key, ':(%d+):(%a*)')
    local first = string.sub(marks, 1, 1)
    if first == 'h' and digits.value[stamp] ~= b.declaration then
      marks = 'h'
    elseif first == 'v' and digits.value[stamp] ~= b.epoch then
      -- The circuit has closed since, which voids the evidence and keeps the voter.
      marks = string.find(marks, 'x') and '' or 'v'
    end
    local place = string.match(marks, '[kx]')
    for mark in string.gmatch(marks, '%a') do
      counts[mark] = (counts[mark] or 0) + count
      if place then
        counts[mark .. place] = (counts[mark .. place] or 0) + count
      end
    end
  end
end

-- How many members carry a mark, or a mark followed by k or x; or a gauge's total.
function votes.count(mark)
  if not counts or counts.epoch ~= b.epoch or counts.declaration ~= b.declaration then
    count_all()
  end
  return counts[mark] or 0
end

-- Whether any vote of this epoch carried a mark when the script began. It is cheap enough to ask for each report.
function votes.had_mark(mark)
  return string.find(b.votes, mark, 1, true) ~= nil and string.find(b.votes, ':' .. digits.text[b.epoch] .. ':v%a*' .. mark) ~= nil
end

-- A gauge's total, without the work of counting every mark.
function votes.gauge(mark)
  local sum = 0
  for key, count in pairs(load()) do
    sum = sum + (string.sub(key, -1) == mark and count or 0)
  end
  return sum
end

return votes
