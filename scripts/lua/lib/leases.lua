-- Probe leases, kept as text: id, expiry, whether it has lapsed, instance.
local step = require('step')
local b = require('record').breaker

local leases = {}

function leases.load()
  local list = {}
  for id, expires, lapsed, instance in string.gmatch(b.leases, '([^,;]+),(%d+),(%d),([^;]*);') do
    list[#list + 1] = { id = id, expires = tonumber(expires), lapsed = tonumber(lapsed), instance = instance }
  end
  return list
end

function leases.store(list)
  local parts = {}
  for i, lease in ipairs(list) do
    parts[i] = string.format('%s,%d,%d,%s;', lease.id, lease.expires, lease.lapsed, lease.instance)
  end
  b.leases = table.concat(parts)
end

function leases.find(list, id)
  for i, lease in ipairs(list) do
    if lease.id == id then
      return i
    end
  end
  return nil
end

-- How long until a slot is sure to be free; 0 if one is.
function leases.free_in(list)
  local slots = step.policy.probes
  local soonest = math.huge
  for _, lease in ipairs(list) do
    if lease.expires > step.now then
      slots = slots - 1
      soonest = math.min(soonest, lease.expires - step.now)
    end
  end
  return slots > 0 and 0 or soonest
end

return leases
