package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/scripts/lua"
)

var (
	reportScript    = redis.NewScript(lua.Source("report"))
	permitScript    = redis.NewScript(lua.Source("permit"))
	readScript      = redis.NewScript(lua.Source("read"))
	sweepScript     = redis.NewScript(lua.Source("sweep"))
	forceScript     = redis.NewScript(lua.Source("force"))
	releaseScript   = redis.NewScript(lua.Source("release"))
	resetScript     = redis.NewScript(lua.Source("reset"))
	editScript      = redis.NewScript(lua.Source("edit"))
	deleteScript    = redis.NewScript(lua.Source("delete"))
	admitScript     = redis.NewScript(lua.Source("admit"))
	standingScript  = redis.NewScript(lua.Source("standing"))
	unpublishScript = redis.NewScript(lua.Source("unpublish"))
	heartbeatScript = redis.NewScript(lua.Source("heartbeat"))
)

// ScriptLifetime is how long after it was sent a script may still act. One
// that waited in the socket of a frozen Redis must not run when Redis wakes.
const ScriptLifetime = 3 * time.Second

// creation says what a script does about a breaker that is missing.
type creation int

const (
	never creation = iota
	withinLimit
	always
)

// detail says how much of the hash a script returns.
type detail string

const (
	viewOnly    detail = "none"
	coreFields  detail = "core"
	withHistory detail = "history"
	replyHeader        = 6
)

// call is one run of a breaker script; lib/request.lua and lib/operation.lua give the protocol.
type call struct {
	script   *redis.Script
	name     string
	args     []string
	creation creation
	detail   detail
	// precondition is as lib/precondition.lua reads it.
	precondition string

	file     state.Layer
	standing string
	token    string
	random   int64
	deadline int64
	create   bool
	// misses counts the times that Redis did not have the script.
	misses int

	err     error
	clock   int64
	view    state.View
	result  string
	reindex bool
	events  []state.Event
	fields  []string
}

// run executes the calls, pipelined, and leaves each one's outcome in it.
func (s *Store) run(ctx context.Context, calls ...*call) {
	var down error
	if s.latest.Load() == nil {
		_, down = s.Heartbeat(ctx)
	}
	for chunk := range slices.Chunk(calls, s.pipeline) {
		if down != nil {
			fail(chunk, down)
			continue
		}
		s.runChunk(ctx, chunk)
		// Give up when nothing got through, rather than wait out a timeout per chunk.
		if !slices.ContainsFunc(chunk, func(c *call) bool { return !errors.Is(c.err, ErrUnavailable) }) {
			down = chunk[0].err
		}
	}
}

func fail(calls []*call, err error) {
	for _, c := range calls {
		c.err = err
	}
}

func (s *Store) runChunk(ctx context.Context, calls []*call) {
	began, heartbeat, now := time.Now(), s.lastHeartbeat(), s.Now()
	for _, c := range calls {
		c.file, c.token, c.random = heartbeat.policies.For(c.name), s.token(), s.random()
		c.standing, c.deadline = encodeStandings(heartbeat, c.name, now), now+ScriptLifetime.Milliseconds()
	}
	// A call goes round again for each of: an uncached script, twice on a cluster; a skewed clock; a missing breaker.
	pending := calls
	for round := 0; round < 5 && len(pending) > 0; round++ {
		commands := make([]*redis.Cmd, len(pending))
		_ = s.exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) { // each command has its own error
			// A script's text is large, so one call carries it for all. Those on other nodes of a cluster then miss again.
			loaded := map[*redis.Script]bool{}
			for i, c := range pending {
				withText := c.misses > 1 || c.misses == 1 && !loaded[c.script]
				loaded[c.script] = loaded[c.script] || withText
				commands[i] = s.queue(ctx, pipe, c, withText)
			}
		})
		var again, missing []*call
		for i, c := range pending {
			switch status := c.read(commands[i]); {
			case redis.HasErrorPrefix(commands[i].Err(), "NOSCRIPT"):
				c.misses++
				again = append(again, c)
			case status == "late":
				// This node's clock may simply differ from the one that Now follows.
				c.deadline = c.clock + (ScriptLifetime - time.Since(began)).Milliseconds()
				again = append(again, c)
			case status == "missing" && c.creation != never:
				c.misses = 0
				missing = append(missing, c)
			}
		}
		pending = slices.Concat(again, s.admit(ctx, missing))
	}
	s.reindex(ctx, calls)
	for _, c := range calls {
		if len(c.events) > 0 || c.script == deleteScript {
			s.KeyChanged(s.keys.breaker(c.name))
		}
	}
}

func (s *Store) queue(ctx context.Context, pipe redis.Pipeliner, c *call, withText bool) *redis.Cmd {
	var clock int64
	if s.opts.Clock != nil {
		clock = s.opts.Clock()
	}
	args := append([]string{
		c.token, itoa(c.deadline), itoa(clock), itoa(c.random), s.keys.channel(), c.name, encodeLayer(c.file),
		bit(c.create), strconv.Itoa(s.opts.MaxMembers), string(c.detail), c.standing, c.precondition,
	}, c.args...)
	key := []string{s.keys.breaker(c.name)}
	// Script.Run cannot fall back to EVAL inside a pipeline.
	if withText {
		return c.script.Eval(ctx, pipe, key, args)
	}
	return c.script.EvalSha(ctx, pipe, key, args)
}

// read decodes a reply into the call, and returns its status.
func (c *call) read(command *redis.Cmd) string {
	reply, err := command.StringSlice()
	if err == nil && len(reply) < replyHeader {
		err = errors.New("a script's reply is too short")
	}
	if err != nil {
		c.err = fmt.Errorf("%w: %w", ErrUnavailable, err)
		return ""
	}
	c.clock, c.result, c.reindex = atoi(reply[1]), reply[3], reply[4] == "1"
	c.view, _ = decodeView(reply[2])
	end := replyHeader + int(atoi(reply[5]))
	for _, text := range reply[replyHeader:end] {
		c.events = append(c.events, decodeEvent(text))
	}
	c.fields = reply[end:]
	switch reply[0] {
	case "late":
		c.err = fmt.Errorf("%w: the request reached it too late", ErrUnavailable)
	case "missing":
		c.err = ErrNotFound
	case "forced":
		c.err = &Refusal{ErrForced, c.breaker()}
	case "changed":
		c.err = &Refusal{ErrChanged, c.breaker()}
	default:
		c.err = nil
	}
	return reply[0]
}

// effect starts the record of what the call did.
func (c *call) effect() Effect { return Effect{Name: c.name, Events: c.events} }

func (c *call) breaker() *Breaker {
	b := decodeBreaker(c.name, c.clock, c.file, c.fields)
	b.View = c.view
	return b
}
