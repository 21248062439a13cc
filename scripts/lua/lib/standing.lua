-- Keeps a breaker in step with the standing overrides that cover its name.
-- The one in force is stored as the breaker's override.
--
-- request.standing starts with the time, in microseconds, at which the replica last read the overrides. Each further
-- line is "id|state|from|until|note", and beats those after it. The state of one that an operator has ended is "ended".
local request = require('request')
local circuit = require('circuit')
local b = require('record').breaker

-- How far apart the clocks of a cluster's nodes are trusted to be.
local CLOCK_SPREAD = 3000

local standing = {}

-- The override in force, and the note with which an operator ended the one that the breaker holds.
local function look_up(held)
  local ending
  for id, state, from, ends, note in string.gmatch(request.standing, '\n(%w+)|(%a+)|(%d+)|(%d+)|([^\n]*)') do
    local left = tonumber(ends) - request.clock
    if state == 'ended' then
      ending = id == held and note or ending
    elseif request.clock >= tonumber(from) and (ends == '0' or left > 0) then
      return { id = id, state = state, length = math.max(0, left), note = note }, nil
    end
  end
  return nil, ending
end

function standing.follow()
  local held = circuit.standing_id()
  if b.forced == 1 and not held or not held and not string.find(request.standing, '\n', 1, true) then
    return
  end
  -- A replica that has yet to hear of a change must not undo it. A time in the future was set before the clock stepped back.
  local read_at = tonumber(string.match(request.standing, '^%d+'))
  if read_at < b.standing_read_at and b.standing_read_at / 1000 < request.clock + CLOCK_SPREAD then
    return
  end
  local override, ending = look_up(held)
  if (override and override.id) == held then
    return
  end
  b.standing_read_at = read_at
  if override then
    circuit.force(override.state, override.length, override.note)
  elseif ending then
    circuit.end_override('released', ending)
  else
    circuit.expire_override()
  end
end

return standing
