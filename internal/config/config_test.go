package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/breakerd/breakerd/internal/config"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

func load(t *testing.T, text string) (*config.Config, error) {
	dir := t.TempDir()
	Must(t, os.WriteFile(filepath.Join(dir, "a.token"), []byte("\ufeffhush\r\n"), 0o600))
	Must(t, os.WriteFile(filepath.Join(dir, "breakerd.yaml"), []byte(text), 0o600))
	return config.Load(filepath.Join(dir, "breakerd.yaml"))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "policies:\n  \"stripe:*\":\n    failure_percent: 30\n    ramp: 0\ntokens:\n  - {name: app, role: client, token: hush}\n"
	for name, text := range map[string]string{
		"clean":            clean,
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"document markers": "---\n" + clean + "---\n",
		"letter case":      strings.NewReplacer("policies", "Policies", "client", "CLIENT", "ramp", "Ramp").Replace(clean),
		"as one says it":   strings.NewReplacer("30", "30%", "ramp: 0", "ramp: Off").Replace(clean),
		"a token file":     strings.Replace(clean, "token: hush", "token_file: a.token", 1),
	} {
		loaded, err := load(t, text)
		Must(t, err)
		Equal(t, name, strings.TrimSpace(string(wire.JSON(loaded.Policies))), `{"stripe:*":{"failure_percent":30,"ramp":"0s"}}`)
		token, _ := loaded.Authenticate("hush")
		Equal(t, name, token.Name+" "+string(token.Role), "app client")
		_, known := loaded.Authenticate("hus")
		Equal(t, "part of a secret is known", known, false)
	}
}

func TestFaultsGiveTheLineAndTheFieldButNoSecret(t *testing.T) {
	for text, want := range map[string][]string{
		"\n":          {"is empty"},
		"polices: {}": {"line 1", `did you mean "policies"`},
		"policies:\n  a:\n    cooldwon: 30s\n    probes: 0":               {"line 3", `"cooldown"`, "line 4", "probes cannot be turned off"},
		"policies:\n  a: {failure_percent: 0.5}":                          {"line 2", "failure_percent", "write 50"},
		"policies:\n  a: {ramp: 1s, ramp: 2s}":                            {"line 2", "ramp", "twice"},
		"policies:\n  a: {}\n  a: {}":                                     {"line 3", "twice"},
		"policies:\n  a:\n    cooldown:30s":                               {"line 3", "name: value"},
		"policies:\n  *: {}":                                              {"line 2", "quote a pattern"},
		"policies:\n\ta: {}":                                              {"line 2", "not tabs"},
		"policies: {}\n---\ntokens: []":                                   {"line 2", "second document"},
		"#" + strings.Repeat(" ", 1<<20):                                  {"larger than 1 MiB"},
		"tokens:\n- {name: a, role: admin, token: hush}":                  {"line 2", "client, viewer or operator"},
		"tokens:\n- {name: a, role: client token hush}":                   {"line 2", "role"},
		"tokens:\n- {name: a, role: client, token:hush}":                  {"line 2", "field: value"},
		"tokens:\n- {name: a, role: client, token: *hush}":                {"quote"},
		"tokens:\n- {name: a, role: client, token: '${hush}'}":            {"line 2", "not expanded"},
		"tokens:\n- {name: a, role: client, token: ''}":                   {"line 2", "token or token_file"},
		"tokens:\n- {name: a, role: client, token_file: gone}":            {"line 2", "no such file"},
		"tokens:\n- &a {name: a, role: client, token: hush}\n- *a":        {"line 3", "same secret"},
		"tokens:\n- {name: a, role: client, token: hush, expires: never}": {"line 2", `unknown field "expires"`},
	} {
		_, err := load(t, text)
		ErrorContains(t, err, want...)
		Equal(t, "a secret is in "+err.Error(), strings.Contains(err.Error(), "hush"), false)
	}
}
