// Package lua embeds the Redis scripts: one file per atomic operation, and the
// modules that they share under lib.
//
// The scripts also run on miniredis, whose Lua gets multiple assignment to
// existing variables wrong, loses upvalues after pcall, and cannot call a gmatch
// iterator outside a for loop. They do none of these.
package lua

import (
	"embed"
	"fmt"
	"regexp"
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

//go:embed *.lua lib/*.lua
var files embed.FS

var requireCall = regexp.MustCompile(`require\('(\w+)'\)`)

// Source returns the named script as one text. Redis has no require, so each
// module that the script needs is defined ahead of it. Source panics on a name
// that is not embedded.
func Source(name string) string {
	var out strings.Builder
	body := link(name+".lua", &out, map[string]bool{})
	return out.String() + body
}

// fieldsModule gives the scripts what internal/state knows of the policy's fields.
func fieldsModule() string {
	var defaults, forWindow strings.Builder
	for field, value := range state.Resolve() {
		fmt.Fprintf(&defaults, "%s = %d, ", state.Field(field), value)
	}
	for _, field := range state.WindowFields {
		fmt.Fprintf(&forWindow, " %s", field)
	}
	return fmt.Sprintf(`return {
  defaults = { %s},
  is_for_window = function(field) return string.find('%s ', ' ' .. field .. ' ', 1, true) ~= nil end,
}
`, &defaults, &forWindow)
}

func read(path string) string {
	if path == "lib/fields.lua" {
		return fieldsModule()
	}
	text, err := files.ReadFile(path)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func link(path string, modules *strings.Builder, defined map[string]bool) string {
	return requireCall.ReplaceAllStringFunc(read(path), func(call string) string {
		module := requireCall.FindStringSubmatch(call)[1]
		if !defined[module] {
			defined[module] = true
			body := link("lib/"+module+".lua", modules, defined)
			fmt.Fprintf(modules, "local module_%s = (function()\n%send)()\n", module, body)
		}
		return "module_" + module
	})
}
