-- Objects with named fields, as JSON. A field that is missing reads as 0, and one that is 0 is not stored.
-- cjson keeps 14 digits, which is enough for milliseconds.

-- Finding a zero in a table is much quicker than calling a function for it.
local zeros = setmetatable({}, {
  __index = function(known, name)
    known[name] = 0
    return 0
  end,
})
local ZEROED = { __index = zeros }

local object = {}

function object.wrap(fields)
  return setmetatable(fields or {}, ZEROED)
end

function object.decode(text)
  return object.wrap(text and text ~= '' and cjson.decode(text) or nil)
end

function object.encode(fields)
  for name, value in pairs(fields) do
    if value == 0 then
      fields[name] = nil
    end
  end
  return next(fields) and cjson.encode(fields) or ''
end

return object
