package config

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/breakerd/breakerd/internal/state"
)

// Role is what a token may do.
type Role string

// A viewer reads. A client also asks for permits and reports. An operator does everything.
const (
	Viewer   Role = "viewer"
	Client   Role = "client"
	Operator Role = "operator"
)

// shortestSecret is the length under which a secret earns a warning.
const shortestSecret = 16

var roles = []Role{Viewer, Client, Operator}

// Covers reports whether the role may do what other may.
func (r Role) Covers(other Role) bool { return slices.Index(roles, r) >= slices.Index(roles, other) }

// Token is a named credential. It keeps only a digest of its secret.
type Token struct {
	Name string
	Role Role
	// Match, if set, limits all that the token can see or change.
	Match  state.Patterns
	digest [sha256.Size]byte
}

// Authenticate finds the token with this secret, in constant time.
func (c *Config) Authenticate(secret string) (found Token, ok bool) {
	digest := sha256.Sum256([]byte(secret))
	for _, token := range c.Tokens {
		if subtle.ConstantTimeCompare(digest[:], token.digest[:]) == 1 {
			found, ok = token, true
		}
	}
	return found, ok
}

func (p *parser) tokens(node *yaml.Node) {
	if node.Kind != yaml.SequenceNode && !isNull(node) {
		p.fail(node, "tokens must be a list of {name, role, token_file}")
		return
	}
	for _, item := range node.Content {
		var name, role, secret, file string
		var match state.Patterns
		into := func(field *string) func(*yaml.Node) { return p.scalar(field, "a token") }
		before := len(p.faults)
		p.fields(resolve(item), "a token", map[string]func(*yaml.Node){
			"name": into(&name), "role": into(&role), "token": into(&secret), "token_file": into(&file),
			"match": func(value *yaml.Node) { match = p.patterns(value) },
		})
		if len(p.faults) > before {
			continue
		}
		if err := p.addToken(Token{Name: name, Role: Role(strings.ToLower(role)), Match: match}, secret, file); err != nil {
			p.fail(item, fmt.Sprintf("token %.60q: %v", firstWord(name), err))
		}
	}
}

func (p *parser) addToken(token Token, secret, file string) error {
	switch name, role := token.Name, token.Role; {
	case name == "" || state.CheckText("name", name, state.MaxNameLength) != nil:
		return errors.New("name must be 1 to 200 bytes of text")
	case !slices.Contains(roles, role):
		return fmt.Errorf("role is %.20q; give client, viewer or operator", firstWord(string(role)))
	case (secret == "") == (file == ""):
		return errors.New("give either token or token_file")
	case strings.HasPrefix(secret, "${"):
		// Taken as it stands, the placeholder would be a secret that anyone could guess.
		return errors.New("token: variables are not expanded; use token_file")
	case file != "" && !p.withSecrets:
		secret = rand.Text()
	case file != "":
		var err error
		if secret, err = p.readSecret(file); err != nil {
			return fmt.Errorf("token_file: %w", err)
		}
	}
	if secret == "" || !isOneWord(secret) {
		return errors.New("the secret must be one word of printable ASCII")
	}
	if other, taken := p.config.Authenticate(secret); taken {
		return fmt.Errorf("it has the same secret as %q", other.Name)
	}
	if slices.ContainsFunc(p.config.Tokens, func(t Token) bool { return t.Name == token.Name }) {
		return errors.New("name is given twice")
	}
	if len(secret) < shortestSecret {
		p.config.Warnings = append(p.config.Warnings, fmt.Sprintf(
			"the secret of token %.60q has fewer than %d characters, and could be guessed; make one with: openssl rand -hex 32", firstWord(token.Name), shortestSecret))
	}
	if slices.Contains(token.Match, "*") {
		token.Match = nil
	}
	token.digest = sha256.Sum256([]byte(secret))
	p.config.Tokens = append(p.config.Tokens, token)
	return nil
}
