-- Objects with named fields, as JSON. A field that is missing reads as 0, and one that is 0 is not stored.
-- cjson keeps 14 digits, which is enough for milliseconds.
local ZEROED = { __index = function() return 0 end }

local object = {}

function object.wrap(fields)
  return setmetatable(fields or {}, ZEROED)
end

function object.decode(text)
  return object.wrap(text and text ~= '' and cjson.decode(text) or nil)
end

function object.encode(fields)
  local kept = {}
  for name, value in pairs(fields) do
    kept[name] = value ~= 0 and value or nil
  end
  return next(kept) and cjson.encode(kept) or ''
end

return object
