package api

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

// entityTag takes a tag that a proxy has made weak, and one whose quotes a shell has eaten.
var entityTag = regexp.MustCompile(`^(?:W/)?"?([0-9-]{1,40})"?$`)

// ifMatch returns the tags of the If-Match header, which are nil if any will do, and whether the breaker must exist.
func ifMatch(r *http.Request) (tags []string, exists bool, err error) {
	values := r.Header.Values("If-Match")
	header := strings.TrimSpace(strings.Join(values, ","))
	if values == nil || header == "*" {
		return nil, values != nil, nil
	}
	for text := range strings.SplitSeq(header, ",") {
		tag := entityTag.FindStringSubmatch(strings.TrimSpace(text))
		if tag == nil {
			return nil, true, badInput(fmt.Errorf("the If-Match header has %.60q; give the breaker's ETag, as it came", text))
		}
		tags = append(tags, tag[1])
	}
	return tags, true, nil
}

// refuseIfMatch is for changes to what has no tag, where the caller must not believe that the header guards it.
func refuseIfMatch(r *http.Request) error {
	if r.Header.Values("If-Match") == nil {
		return nil
	}
	return badInput(errors.New("nothing was changed: If-Match is for a change to one breaker, and this route has no ETag"))
}

// explainRefusal says who, or what, stands in the way of a change.
func explainRefusal(refusal *store.Refusal) *wire.Problem {
	b := refusal.Breaker
	switch {
	case errors.Is(refusal, store.ErrChanged) && b.LastAction == nil:
		return problem(http.StatusPreconditionFailed, "nothing was changed: the store has lost or forgotten "+b.Name+" since you read it; read it again")
	case errors.Is(refusal, store.ErrChanged):
		e := protocol.DescribeEvent(*b.LastAction, b.Time)
		p := problem(http.StatusPreconditionFailed, fmt.Sprintf("nothing was changed, because %s has changed since you read it. %s ago: %s",
			b.Name, protocol.Roughly(b.Time(b.Now).Sub(e.At)), e.Summary))
		p.Changed = wire.JSON(e)
		return p
	case b.Note.Standing != "":
		return problem(http.StatusConflict, fmt.Sprintf("the breaker is under the standing override %s, on %s, by %s; end that, or give this breaker an override of its own",
			b.Note.Standing, b.Note.Match, b.Note.Actor))
	}
	return problem(http.StatusConflict, refusal.Error()+"; release it first")
}
