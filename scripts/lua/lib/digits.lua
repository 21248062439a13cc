-- Converts between integers and their digits. Doing so is much of a script's time, and the reports
-- of one batch hold mostly the same numbers, so each is converted once: value['12'] is 12, and text[12] is '12'.
local function remember(known, convert)
  return setmetatable(known, {
    __index = function(_, key)
      local converted = convert(key)
      known[key] = converted
      return converted
    end,
  })
end

return {
  remember = remember,
  value = remember({ ['0'] = 0 }, tonumber),
  text = remember({ [0] = '0' }, function(n) return string.format('%d', n) end),
}
