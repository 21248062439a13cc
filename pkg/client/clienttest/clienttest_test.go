package clienttest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
)

func Example() {
	c := clienttest.NewClient(nil) // in a test, pass t
	defer c.Close()
	c.ForceOpen("stripe")

	stripe, _ := c.Breaker("stripe")
	fmt.Println(stripe.Do(context.Background(), func(context.Context) error { return nil }))
	// Output: breakerd: stripe refused the call: forced_open
}

func TestForcingTakesEffectAtOnce(t *testing.T) {
	t.Setenv("BREAKERD_DISABLED", "true")
	b := clienttest.NewBreaker(t, "dep", client.WithPolicy(client.Policy{FailureCount: 1}))
	refuses := func() bool {
		return errors.Is(b.Do(t.Context(), func(context.Context) error { return errors.New("down") }), client.ErrRefused)
	}
	Equal(t, "left alone", fmt.Sprint(refuses(), refuses()), "false true")
	b.Reset()
	Equal(t, "reset", b.State(), client.Closed)
	b.ForceOpen()
	Equal(t, "forced open", refuses(), true)
	b.ForceClosed()
	Equal(t, "forced closed", fmt.Sprint(refuses(), refuses()), "false false")
}
