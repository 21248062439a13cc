// Package config reads the YAML file of policies, tokens and receivers.
// It is strict, and each error gives the line and the field.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/breakerd/breakerd/internal/state"
)

const maxFileSize = 1 << 20

var anchorName = regexp.MustCompile(`anchor '.*'`)

// Config is the content of a config file.
type Config struct {
	Policies  state.FilePolicies
	Tokens    []Token
	Receivers []Receiver
	// Warnings are about what is allowed, and unwise.
	Warnings []string
}

// Load reads and checks a file. Its error lists every fault, one to a line.
func Load(path string) (*Config, error) { return load(path, true) }

// LoadWithoutSecrets is [Load] for a machine that lacks the files that hold secrets. The result is fit only to be described.
func LoadWithoutSecrets(path string) (*Config, error) { return load(path, false) }

func load(path string, withSecrets bool) (*Config, error) {
	data, err := readSmall(path)
	if err != nil {
		return nil, err
	}
	var document, extra yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	if err := decoder.Decode(&document); err != nil && !errors.Is(err, io.EOF) {
		return nil, syntaxError(path, err)
	}
	p := &parser{path: path, withSecrets: withSecrets, config: Config{Policies: state.FilePolicies{}}}
	for err := decoder.Decode(&extra); !errors.Is(err, io.EOF); err = decoder.Decode(&extra) {
		if err != nil {
			return nil, syntaxError(path, err)
		}
		if !isNull(extra.Content[0]) {
			p.fail(&extra, "a second document; keep everything in one")
		}
	}
	if len(document.Content) > 0 && !isNull(document.Content[0]) {
		p.fields(document.Content[0], "the file", map[string]func(*yaml.Node){"policies": p.policies, "tokens": p.tokens, "notify": p.receivers})
	} else if len(p.faults) == 0 {
		// As a failed or unfinished write leaves it; taking it would drop every policy.
		return nil, fmt.Errorf(`%s is empty, or holds only comments; if you mean that, write "policies: {}" in it`, path)
	}
	if len(p.faults) > 0 {
		return nil, errors.Join(p.faults...)
	}
	return &p.config, nil
}

func syntaxError(path string, err error) error {
	// An unquoted secret that starts with * is reported as an unknown anchor, by name.
	message := anchorName.ReplaceAllString(strings.TrimPrefix(err.Error(), "yaml: "), "anchor")
	return fmt.Errorf(`%s: %s (use plain spaces, not tabs or non-breaking ones, and quote a pattern or a secret that starts with *)`, path, message)
}

func readSmall(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than 1 MiB", path)
	}
	return data, err
}

type parser struct {
	path        string
	withSecrets bool
	config      Config
	faults      []error
}

func (p *parser) fail(at *yaml.Node, message string) {
	p.faults = append(p.faults, fmt.Errorf("%s: line %d: %s", p.path, at.Line, message))
}

func resolve(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }

// pairs visits a mapping's entries. An empty value counts as an empty mapping.
func (p *parser) pairs(node *yaml.Node, what string, visit func(key, value *yaml.Node)) {
	if node.Kind != yaml.MappingNode && !isNull(node) {
		p.fail(node, what+` must hold "name: value" pairs`)
		return
	}
	for pair := range slices.Chunk(node.Content, 2) {
		visit(resolve(pair[0]), resolve(pair[1]))
	}
}

// fields visits a mapping whose keys are fixed.
func (p *parser) fields(node *yaml.Node, what string, readers map[string]func(*yaml.Node)) {
	seen := map[string]bool{}
	p.pairs(node, what, func(key, value *yaml.Node) {
		name := strings.ToLower(key.Value)
		switch read, known := readers[name], slices.Sorted(maps.Keys(readers)); {
		case read == nil && isNull(value) && node.Style == yaml.FlowStyle:
			// Not quoted: after a forgotten space or a stray comma, the key is a secret.
			p.fail(key, fmt.Sprintf(`column %d of %s is not "field: value"; the fields are %s`, key.Column, what, strings.Join(known, ", ")))
		case read == nil:
			p.fail(key, fmt.Sprintf("unknown field %.40q in %s; %s", firstWord(key.Value), what, state.Suggest(name, known)))
		case seen[name]:
			p.fail(key, name+" is given twice")
		default:
			seen[name] = true
			read(value)
		}
	})
}

// firstWord is as much of a text as is safe to quote: a forgotten comma or space runs the secret into it.
func firstWord(text string) string {
	if end := strings.IndexAny(text, " :="); end >= 0 {
		return text[:end] + " ..."
	}
	return text
}

// scalar returns the reader of a field that takes one value.
func (p *parser) scalar(into *string, what string) func(*yaml.Node) {
	return func(value *yaml.Node) {
		if value.Kind != yaml.ScalarNode {
			p.fail(value, "this field of "+what+" takes one value; quote one that starts with [ or {")
		} else if !isNull(value) {
			*into = strings.TrimSpace(value.Value)
		}
	}
}

// readSecret reads a file that is named relative to the config file.
func (p *parser) readSecret(file string) (string, error) {
	if !filepath.IsAbs(file) {
		file = filepath.Join(filepath.Dir(p.path), file)
	}
	data, err := readSmall(file)
	return strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")), err
}

func isOneWord(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

func (p *parser) policies(node *yaml.Node) {
	p.pairs(node, "policies", func(key, value *yaml.Node) {
		pattern, err := state.ParsePattern(key.Value)
		if _, repeated := p.config.Policies[pattern]; repeated {
			err = fmt.Errorf("pattern %q is given twice", pattern)
		}
		if err != nil {
			p.fail(key, err.Error())
		}
		p.config.Policies[pattern] = p.policy(value, fmt.Sprintf("policy %.60q", pattern))
	})
}

func (p *parser) policy(node *yaml.Node, what string) state.Layer {
	var patch state.Patch
	p.pairs(node, what, func(key, value *yaml.Node) {
		if key.Tag == "!!merge" {
			p.fail(key, what+": merge keys are not supported; a wider pattern shares fields with the narrower ones")
		} else if value.Kind != yaml.ScalarNode || isNull(value) || value.Value == "null" {
			p.fail(key, fmt.Sprintf("%s: %.60q needs one value, after a colon and a space", what, key.Value))
		} else if err := patch.Add(key.Value, value.Value); err != nil {
			p.fail(key, what+": "+err.Error())
		}
	})
	return patch.Set
}
