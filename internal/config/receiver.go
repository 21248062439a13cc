package config

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/breakerd/breakerd/internal/state"
)

// Format is the kind of request that a receiver takes.
type Format string

// The formats.
const (
	Webhook   Format = "webhook"
	Slack     Format = "slack"
	PagerDuty Format = "pagerduty"
)

const (
	maxReceivers = 50
	defaultAfter = "60s"
	pagerDutyURL = "https://events.pagerduty.com/v2/enqueue"
)

// Receiver is one entry of the notify list.
type Receiver struct {
	Name   string
	Format Format
	Match  state.Patterns
	// After is how long an incident must last to be announced.
	After time.Duration
	// URL is as secret as Secret, which is a webhook's decoded signing key or PagerDuty's routing key.
	URL    string `json:"-"`
	Secret []byte `json:"-"`
}

// receiverFields is an entry as it was written.
type receiverFields struct {
	name, format, after, url, urlFile, secret, secretFile string
	match                                                 state.Patterns
}

func (p *parser) receivers(node *yaml.Node) {
	if node.Kind != yaml.SequenceNode && !isNull(node) {
		p.fail(node, "notify must be a list of {name, format, url_file}")
		return
	} else if len(node.Content) > maxReceivers {
		p.fail(node, fmt.Sprintf("notify has %d receivers, and the limit is %d", len(node.Content), maxReceivers))
		return
	}
	for _, item := range node.Content {
		var f receiverFields
		into := func(field *string) func(*yaml.Node) { return p.scalar(field, "a receiver") }
		before := len(p.faults)
		p.fields(resolve(item), "a receiver", map[string]func(*yaml.Node){
			"name": into(&f.name), "format": into(&f.format), "after": into(&f.after),
			"url": into(&f.url), "url_file": into(&f.urlFile), "secret": into(&f.secret), "secret_file": into(&f.secretFile),
			"match": func(value *yaml.Node) { f.match = p.patterns(value) },
		})
		if len(p.faults) > before {
			continue
		}
		if state.CheckName(f.name) != nil {
			p.fail(item, "a receiver needs a name of letters, digits and . _ : -")
		} else if err := p.addReceiver(f); err != nil {
			p.fail(item, fmt.Sprintf("receiver %.60q: %v", f.name, err))
		}
	}
}

// patterns reads one pattern, or a list of them.
func (p *parser) patterns(node *yaml.Node) (patterns state.Patterns) {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	if len(items) == 0 || isNull(node) {
		p.fail(node, "match is empty; give patterns, or leave it out to match every breaker")
		return nil
	}
	for _, item := range items {
		pattern, err := state.ParsePattern(strings.TrimSpace(resolve(item).Value))
		if err != nil {
			p.fail(item, `match takes patterns of letters, digits and . _ : - *, such as ["stripe:*", "db"]`)
		}
		patterns = append(patterns, pattern)
	}
	return patterns
}

func (p *parser) addReceiver(f receiverFields) error {
	r := Receiver{Name: f.name, Format: Format(strings.ToLower(f.format)), Match: f.match}
	if !slices.Contains([]Format{Webhook, Slack, PagerDuty}, r.Format) {
		return errors.New("format must be webhook, slack or pagerduty")
	}
	if slices.ContainsFunc(p.config.Receivers, func(other Receiver) bool { return other.Name == r.Name }) {
		return errors.New("name is given twice")
	}
	after, err := state.ParseDuration(cmp.Or(f.after, defaultAfter))
	if err != nil {
		return fmt.Errorf("after: %w", err)
	}
	address, urlErr := p.secretValue("url", f.url, f.urlFile, "https://unread.invalid")
	secret, secretErr := p.secretValue("secret", f.secret, f.secretFile, strings.Repeat("A", 32))
	if err := cmp.Or(urlErr, secretErr); err != nil {
		return err
	}
	if r.After, r.URL = state.Duration(after), address; r.Format == PagerDuty {
		r.URL = cmp.Or(address, pagerDutyURL)
	}
	if r.URL == "" {
		return errors.New("give url or url_file")
	}
	// Parse's own error quotes the URL.
	if parsed, err := url.Parse(r.URL); err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return errors.New("the URL must be well formed, and start with https:// or http://")
	}
	if r.Secret, err = decodeSecret(r.Format, secret); err != nil {
		return err
	}
	p.config.Receivers = append(p.config.Receivers, r)
	return nil
}

// secretValue returns an optional field that is given either in place or in a file. standIn is for a file that is not read.
func (p *parser) secretValue(field, text, file, standIn string) (string, error) {
	switch {
	case text != "" && file != "":
		return "", fmt.Errorf("give %s or %[1]s_file, not both", field)
	case strings.Contains(text, "${"):
		return "", fmt.Errorf("%s: variables are not expanded; use %[1]s_file", field)
	case file != "" && !p.withSecrets:
		return standIn, nil
	case file != "":
		var err error
		if text, err = p.readSecret(file); err != nil {
			// The path is left out, since it may be the secret itself, written in the wrong field.
			if failure, ok := errors.AsType[*fs.PathError](err); ok {
				err = failure.Err
			}
			return "", fmt.Errorf("%s_file: %w (a relative path starts at %s)", field, err, filepath.Dir(p.path))
		} else if text == "" {
			return "", fmt.Errorf("%s_file is empty", field)
		}
	}
	if !isOneWord(text) {
		return "", fmt.Errorf("the %s must be one word of printable ASCII", field)
	}
	return text, nil
}

func decodeSecret(format Format, secret string) ([]byte, error) {
	switch {
	case format == PagerDuty && secret == "":
		return nil, errors.New("give the integration key of an Events API v2 integration, as secret or secret_file")
	case format == PagerDuty:
		return []byte(secret), nil
	case secret == "":
		return nil, nil
	case format == Slack:
		return nil, errors.New("format slack takes no secret; its URL is the secret")
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) < 24 || len(key) > 64 {
		return nil, errors.New("a webhook's secret is 24 to 64 bytes in base64; make one with: echo whsec_$(openssl rand -base64 32)")
	}
	return key, nil
}
