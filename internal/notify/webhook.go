package notify

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strconv"
	"time"

	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/incident"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

// webhookRoom keeps a body under 100 kB, which is a common default limit.
const webhookRoom = 90_000

// webhookBody has the shape that Standard Webhooks recommends.
type webhookBody struct {
	Type      messageType `json:"type"`
	Timestamp time.Time   `json:"timestamp"`
	Data      webhookData `json:"data"`
}

type webhookData struct {
	Namespace string              `json:"namespace"`
	Summary   string              `json:"summary"`
	Incidents []protocol.Incident `json:"incidents,omitempty"`
	Overrides []webhookOverride   `json:"overrides,omitempty"`
}

type webhookOverride struct {
	Breaker string `json:"breaker"`
	protocol.Event
}

func (d *webhookData) add(u *update) {
	if u.Incident != nil {
		d.Incidents = append(d.Incidents, incident.Summarized(*u.Incident))
	} else if u.Event != nil {
		d.Overrides = append(d.Overrides, webhookOverride{u.Breaker, *u.Event})
	}
}

func webhookSize(u *update) int {
	var alone webhookData
	alone.add(u)
	return len(wire.JSON(alone))
}

func webhookRequest(r *config.Receiver, m *message) request {
	data := webhookData{Namespace: m.Namespace, Summary: m.title()}
	for i := range m.Updates {
		data.add(&m.Updates[i])
	}
	body := wire.JSON(webhookBody{Type: m.first().Type, Timestamp: state.Time(m.first().At), Data: data})
	// The header has the time of this attempt, since receivers refuse an old one as a replay.
	now := strconv.FormatInt(time.Now().Unix(), 10)
	headers := map[string]string{"webhook-id": m.ID, "webhook-timestamp": now}
	if r.Secret != nil {
		mac := hmac.New(sha256.New, r.Secret)
		mac.Write([]byte(m.ID + "." + now + "."))
		mac.Write(body)
		headers["webhook-signature"] = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	return request{url: r.URL, body: body, headers: headers}
}

// judgeWebhook gives up on nothing: a 400 may as well mean a wrong secret, which someone will mend.
func judgeWebhook(_ *config.Receiver, f *failure, status int, _ string) {
	switch status {
	case http.StatusGone:
		f.gone()
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		f.remedy = setAside
	}
}
