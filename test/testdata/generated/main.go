// This program drives a replica through the client that oapi-codegen makes from api/openapi.yaml.
// The test puts that client beside it.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
)

type reply interface {
	StatusCode() int
	GetBody() []byte
}

func ok[R reply](r R, err error) R {
	if err != nil {
		log.Fatal(err)
	}
	if r.StatusCode() != 200 {
		log.Fatalf("%T: %d %s", r, r.StatusCode(), r.GetBody())
	}
	return r
}

func main() {
	ctx := context.Background()
	c, err := NewClientWithResponses(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("namespace", ok(c.GetStatusWithResponse(ctx)).JSON200.Namespace)

	const name = "stripe:charge"
	policy := PolicyInput{"failure_count": new(any(2)), "quorum_percent": new(any("off")), "cooldown": new(any("1h"))}
	edited := ok(c.ReplacePolicyWithResponse(ctx, name, &ReplacePolicyParams{Create: new(true)}, policy)).JSON200
	fmt.Println("cooldown", *edited.Policy.Cooldown)

	permit := ok(c.AskPermitWithResponse(ctx, name, AskPermitJSONRequestBody{})).JSON200
	counted := ok(c.ReportOutcomeWithResponse(ctx, name, ReportOutcomeJSONRequestBody{Outcome: "failure", Permit: &permit.Permit})).JSON200
	fmt.Println("failures", counted.Window.Failures)

	report := SendReportJSONRequestBody{Client: "generated", Sequence: 1 << 40, Breakers: []Entry{{Name: name, Failures: new(1)}}}
	receipt := ok(c.SendReportWithResponse(ctx, report)).JSON200
	view := (*receipt.Views)[0]
	// These compile only if the times are 64 bits wide on every machine.
	var now, version int64 = receipt.NowMs, view.Version
	fmt.Println("view", view.State, now > 1<<32, version > 1<<32)

	forced := ok(c.ForceBreakerWithResponse(ctx, name, nil, ForceBreakerJSONRequestBody{State: "closed", Reason: "test", Duration: new("forever")})).JSON200
	fmt.Println("override", forced.Override.State, forced.Override.ExpiresAt == nil)
	list := ok(c.ListBreakersWithResponse(ctx, &ListBreakersParams{Match: &Match{"stripe:*", "other"}, Forced: new(true)})).JSON200
	fmt.Println("listed", list.Breakers[0].Name)

	ok(c.ReleaseBreakerWithResponse(ctx, name, nil, ReleaseBreakerJSONRequestBody{}))
	ok(c.PatchPolicyWithResponse(ctx, name, nil, PolicyInput{"cooldown": nil}))
	fmt.Println("cooldown", *ok(c.GetBreakerWithResponse(ctx, name)).JSON200.Policy.Cooldown)
	ok(c.ClearPolicyWithResponse(ctx, name, nil))
	ok(c.ResetBreakerWithResponse(ctx, name, nil, ResetBreakerJSONRequestBody{}))
	fmt.Println("latest", ok(c.GetEventsWithResponse(ctx, name)).JSON200.Events[0].Cause)
	ok(c.DeleteBreakerWithResponse(ctx, name, DeleteBreakerJSONRequestBody{}))

	missing, err := c.GetBreakerWithResponse(ctx, name)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("problem", missing.ApplicationproblemJSONDefault.Status)
}
