package notify

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	// Slack splits a text of over 4,000 characters. The rest is room to say what was left out.
	slackRoom     = 3900
	slackLineRoom = 1500
)

var (
	// Mentions such as <!channel>, and links, are all written with these three.
	slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	// halfEntity is what cutting may leave of one of them.
	halfEntity = regexp.MustCompile(`&[a-z]*\.\.\.$`)
	// slackCode is the body of one of Slack's errors, such as channel_is_archived.
	slackCode = regexp.MustCompile(`^[a-z]{1,12}(_[a-z]{1,12}){1,5}$`)
)

type slackBody struct {
	Text        string `json:"text"`
	Markdown    bool   `json:"mrkdwn"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

func slackLine(text string) string {
	return halfEntity.ReplaceAllString(cut(slackEscaper.Replace(text), slackLineRoom), "...")
}

func slackRequest(r *config.Receiver, m *message) request {
	text, lines := slackLine(m.title()), m.lines()
	for i, line := range lines {
		if line = slackLine(line); len(text)+len(line) >= slackRoom {
			text += fmt.Sprintf("\n... and %d more, which the dashboard shows", len(lines)-i)
			break
		}
		text += "\n" + line
	}
	return request{url: r.URL, body: wire.JSON(slackBody{Text: text})}
}

func judgeSlack(r *config.Receiver, f *failure, status int, body string) {
	if slackCode.MatchString(body) && !strings.Contains(r.URL, body) {
		f.reason += " (" + body + ")"
	}
	switch {
	case status == http.StatusBadRequest && (body == "invalid_payload" || body == "no_text"):
		f.remedy = drop
	case status == http.StatusBadRequest, status == http.StatusForbidden, status == http.StatusNotFound, status == http.StatusGone:
		// The hook or its channel is at fault, and the message can wait for a new one.
		f.gone()
	}
}
