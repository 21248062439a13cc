-- Makes the changes that are due, and returns the breaker. It takes no probe slot.
--
-- No arguments after the header (lib/request.lua), and no result.
return require('operation').run(function() end, { passive = true })
