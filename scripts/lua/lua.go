// Package lua embeds the Redis scripts: one file per atomic operation, and the
// modules that they share under lib.
//
// The scripts also run on miniredis, whose Lua gets multiple assignment to
// existing variables wrong and loses upvalues after pcall. They use neither.
package lua

import (
	"embed"
	"fmt"
	"regexp"
	"strings"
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

func link(path string, modules *strings.Builder, defined map[string]bool) string {
	text, err := files.ReadFile(path)
	if err != nil {
		panic(err)
	}
	return requireCall.ReplaceAllStringFunc(string(text), func(call string) string {
		module := requireCall.FindStringSubmatch(call)[1]
		if !defined[module] {
			defined[module] = true
			body := link("lib/"+module+".lua", modules, defined)
			fmt.Fprintf(modules, "local module_%s = (function()\n%send)()\n", module, body)
		}
		return "module_" + module
	})
}
