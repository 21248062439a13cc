-- Running totals of the members' ballots, so that counting a quorum never reads the members.
--
-- A ballot is the text "until:stamp:marks", and counts until that time. The hash keeps how many
-- members hold each one. The marks are letters, which Mark in internal/state lists. A vote's stamp is
-- the epoch in which it was cast, and a hold's is the number of the declaration.
local step = require('step')
local digits = require('digits')
local b = require('record').breaker

local ballots = {}
local totals

local function load()
  if not totals then
    totals = {}
    for ballot, ends, count in string.gmatch(b.ballots, '((%d+):[^=]*)=(%d+);') do
      totals[ballot] = tonumber(ends) > step.now and tonumber(count) or nil
    end
  end
  return totals
end

function ballots.make(ends, stamp, marks)
  return digits.text[ends] .. ':' .. digits.text[stamp] .. ':' .. marks
end

-- When each ballot stops counting, and its stamp.
ballots.ends = digits.remember({}, function(ballot) return tonumber(string.match(ballot, '^%d+')) end)
ballots.stamp = digits.remember({}, function(ballot) return tonumber(string.match(ballot, ':(%d+)')) end)

-- Adds to the number of members that hold a ballot.
function ballots.add(ballot, count)
  if count ~= 0 and ballots.ends[ballot] > step.now then
    local total = (load()[ballot] or 0) + count
    totals[ballot] = total > 0 and total or nil
  end
end

function ballots.clear()
  totals = {}
end

function ballots.save()
  if totals then
    local parts = {}
    for ballot, count in pairs(totals) do
      parts[#parts + 1] = string.format('%s=%d;', ballot, count)
    end
    b.ballots = table.concat(parts)
  end
end

-- Returns a function that says how many members carry a mark, or a mark together with k or x.
function ballots.count()
  local counts = {}
  for ballot, count in pairs(load()) do
    local stamp, marks = string.match(ballot, ':(%d+):(%a*)')
    if string.sub(marks, 1, 1) == 'h' then
      marks = tonumber(stamp) == b.declaration and marks or 'h'
    elseif tonumber(stamp) ~= b.epoch then
      -- The circuit has closed since, which voids the evidence and keeps the voter.
      marks = string.find(marks, '[xy]') and '' or 'v'
    end
    local kind = string.match(marks, '[kx]')
    for mark in string.gmatch(marks, '%a') do
      counts[mark] = (counts[mark] or 0) + count
      if kind then
        counts[mark .. kind] = (counts[mark .. kind] or 0) + count
      end
    end
  end
  return function(mark)
    return counts[mark] or 0
  end
end

return ballots
