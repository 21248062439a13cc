package notify

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/breakerd/breakerd/internal/incident"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

// messageType is a webhook's "type".
type messageType string

const (
	incidentStarted messageType = "incident.started"
	incidentEnded   messageType = "incident.ended"
	overrideChanged messageType = "override.changed"
	storeWiped      messageType = "store.wiped"
	tested          messageType = "notify.test"
)

// namedBreakers is how many breakers a title names.
const namedBreakers = 5

// update is one thing that a receiver is to be told. Times are the store's, in milliseconds.
type update struct {
	ID      string      `json:"id"`
	Type    messageType `json:"type"`
	At      int64       `json:"at"`
	Queued  int64       `json:"queued,omitempty"`
	Breaker string      `json:"breaker,omitempty"`

	Incident *protocol.Incident `json:"incident,omitempty"`
	// Announced is, for an incident's end, the id of the message that told of its start.
	Announced string `json:"announced,omitempty"`
	// Lost says that the incident ends because the store no longer has it.
	Lost bool `json:"lost,omitempty"`
	// Event is an override, or its release.
	Event *protocol.Event `json:"event,omitempty"`
	// By is who asked for a sample.
	By string `json:"by,omitempty"`
}

// message is one request's worth of updates, all of one type. It does not change once it is made.
type message struct {
	ID        string   `json:"id"`
	Namespace string   `json:"namespace"`
	Updates   []update `json:"updates"`
}

// newMessage derives the id from the content, so that it holds even if a failover loses the saved message.
func newMessage(namespace, receiver string, updates []update) *message {
	sum := sha256.New()
	fmt.Fprintln(sum, namespace, receiver)
	for _, u := range updates {
		fmt.Fprintln(sum, u.Type, u.ID)
	}
	return &message{ID: "msg_" + hex.EncodeToString(sum.Sum(nil)[:12]), Namespace: namespace, Updates: updates}
}

func (m *message) first() *update { return &m.Updates[0] }

// title says in one line what the message is about.
func (m *message) title() string {
	text := m.first().headline()
	if names := m.breakers(); len(m.Updates) > 1 && len(names) > 0 {
		list := strings.Join(names[:min(len(names), namedBreakers)], ", ")
		if len(names) > namedBreakers {
			list += fmt.Sprintf(" and %d more", len(names)-namedBreakers)
		}
		text = fmt.Sprintf(map[messageType]string{
			incidentStarted: "%d incidents have started: %s",
			incidentEnded:   "%d incidents are over: %s",
			overrideChanged: "%d overrides were set or released: %s",
		}[m.first().Type], len(m.Updates), list)
	}
	return incident.OneLine("[" + m.Namespace + "] " + text)
}

func (m *message) breakers() (names []string) {
	for _, u := range m.Updates {
		if u.Breaker != "" && !slices.Contains(names, u.Breaker) {
			names = append(names, u.Breaker)
		}
	}
	return names
}

// lines gives what follows the title: the details of a single update, or a line for each of several.
func (m *message) lines() (lines []string) {
	if len(m.Updates) == 1 {
		return m.first().details()
	}
	for _, u := range m.Updates {
		line := "- " + u.headline()
		if u.Incident != nil && !u.Lost {
			line += ": " + incident.Toll(u.Incident)
		}
		lines = append(lines, incident.OneLine(line))
	}
	return lines
}

func (u *update) headline() string {
	switch {
	case u.Lost:
		return "The store has lost the incident of " + u.Breaker
	case u.Type == incidentEnded:
		return "Over: " + incident.Title(u.Incident)
	case u.Incident != nil:
		return incident.Title(u.Incident)
	case u.Event != nil:
		return u.Breaker + " was " + u.Event.Summary
	case u.Type == storeWiped:
		return "breakerd's store has lost its data"
	}
	return "A test of breakerd's notifications, sent by " + u.By
}

func (u *update) details() []string {
	switch {
	case u.Lost:
		return []string{"If calls are still being lost, a new incident will be announced."}
	case u.Incident != nil:
		lines := strings.Split(incident.Summarized(*u.Incident).Summary, "\n")[1:]
		return append(lines, "- More: breakerd incidents --id "+u.Incident.ID)
	case u.Type == storeWiped:
		return []string{"Overrides, live edits and history from before " + state.Time(u.At).Format("2006-01-02 15:04:05 MST") +
			" are gone. The service's log names each override that was lost."}
	case u.Type == tested:
		return []string{"Nothing is wrong."}
	}
	return nil
}

// cut shortens text to a number of bytes.
func cut(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most-3], "") + "..."
}
