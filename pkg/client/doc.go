// Package client guards calls with circuit breakers that a whole fleet shares
// through a breakerd service. It depends only on the standard library.
//
// A [Client] keeps a pushed copy of every breaker's state, so deciding a healthy call
// takes no I/O, and it reports outcomes in batches. While the service limits a breaker,
// calls spend permits that come back with those reports, and one that finds none asks.
// Each [Breaker] also runs a local circuit over this process's own calls. That
// stops an instance that is failing alone, and stands in when the service
// cannot be reached, so the service is never needed for a call to go through.
//
//	c, err := client.New(client.Config{Servers: []string{"http://127.0.0.1:7433"}})
//	defer c.Close()
//	stripe, err := c.Breaker("stripe")
//	err = stripe.Do(ctx, func(ctx context.Context) error { return charge(ctx) })
//	if errors.Is(err, client.ErrRefused) { … }
//
// [Transport] guards HTTP. The subpackages guard gRPC and database/sql, export
// to Prometheus and OpenTelemetry, and help with tests.
package client
