-- Drops some of the silent members of a breaker on which nobody reports.
--
-- No arguments after the header (lib/request.lua), and no result.
return require('operation').run(require('membership').save, { passive = true, tidies = true })
