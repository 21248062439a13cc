package client_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
)

func ExampleFailover() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	east, _ := c.Breaker("east")
	west, _ := c.Breaker("west")
	c.ForceOpen("east")
	regions := client.Failover{Breakers: []*client.Breaker{east, west}, Idempotent: true}
	err := regions.Do(context.Background(), func(_ context.Context, region string) error {
		fmt.Println("asking", region)
		return nil
	})
	fmt.Println(err)
	// Output:
	// asking west
	// <nil>
}

func TestFailover(t *testing.T) {
	for _, c := range []struct {
		east, west string
		idempotent bool
		want       string
	}{
		{"ok", "ok", true, "east: <nil>"},
		{"open", "ok", false, "west: <nil>"},
		{"down", "ok", true, "east west: <nil>"},
		{"down", "ok", false, "east: east is down"},
		{"declined", "ok", true, "east: east is declined"},
		{"cancelled", "ok", true, "east: east is cancelled"},
		{"refused inside", "ok", false, "east: breakerd: inner refused the call: open"},
		{"down", "down", true, "east west: west is down"},
		{"down", "open", true, "east: east is down"},
		{"open", "full", true, ": breakerd: west refused the call: bulkhead"},
		{"full", "open", true, ": breakerd: east refused the call: bulkhead"},
	} {
		kit, conditions := clienttest.NewClient(t), map[string]string{"east": c.east, "west": c.west}
		failover := client.Failover{Idempotent: c.idempotent}
		for _, name := range []string{"east", "west"} {
			b, err := kit.Breaker(name, client.WithPolicy(client.Policy{MaxConcurrent: 1}), client.WithClassifier(func(err error) client.Outcome {
				if strings.HasSuffix(err.Error(), "declined") {
					return client.Success
				}
				return client.Failure
			}))
			Must(t, err)
			switch failover.Breakers = append(failover.Breakers, b); conditions[name] {
			case "open":
				kit.ForceOpen(name)
			case "full":
				_, err = b.Allow(t.Context())
				Must(t, err)
			}
		}
		var tried []string
		ctx, cancel := context.WithCancel(t.Context())
		err := failover.Do(ctx, func(_ context.Context, name string) error {
			switch tried = append(tried, name); conditions[name] {
			case "ok":
				return nil
			case "cancelled":
				cancel()
			case "refused inside":
				return &client.RefusedError{Name: "inner", Reason: client.ReasonOpen}
			}
			return errors.New(name + " is " + conditions[name])
		})
		cancel()
		Equal(t, fmt.Sprint(c), fmt.Sprint(strings.Join(tried, " "), ": ", err), c.want)
	}
	ErrorContains(t, client.Failover{}.Do(t.Context(), nil), "no breakers")
}
