// Package dashboard embeds the operators' web page: plain ES modules that call
// the REST API, and uPlot (MIT) for the chart. Nothing needs building.
package dashboard

import (
	"embed"
	"net/http"
)

//go:embed index.html assets
var files embed.FS

// Handler serves the page and its assets.
func Handler() http.Handler {
	server := http.FileServerFS(files)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		w.Header().Set("Cache-Control", "no-cache")
		server.ServeHTTP(w, r)
	})
}
