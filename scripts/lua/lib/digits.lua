-- Converts between integers and their digits. Doing so is much of a script's time, and the reports
-- of one batch hold mostly the same numbers, so each is converted once: value['12'] is 12, and text[12] is '12'.
-- miniredis's Lua would grow a table's array as far as any key between these, so those are not remembered.
local SMALL = 1024
local HUGE = 2 ^ 26

return {
  value = setmetatable({}, {
    __index = function(known, digits)
      local n = tonumber(digits)
      known[digits] = n
      return n
    end,
  }),
  text = setmetatable({}, {
    __index = function(known, n)
      local digits = string.format('%d', n)
      if n < SMALL or n > HUGE then
        known[n] = digits
      end
      return digits
    end,
  }),
}
