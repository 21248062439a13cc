// Worker calls a dependency for two minutes at most, and prints each result that differs from the one before.
// It uses only what the released client has, since it is built against that too.
//
// Usage: worker INSTANCE DEPENDENCY SERVER...
package main

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/breakerd/breakerd/pkg/client"
)

func main() {
	instance, dependency := os.Args[1], os.Args[2]
	c, err := client.New(client.Config{Servers: os.Args[3:], Instance: instance})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	b, _ := c.Breaker("dep", client.WithPolicy(client.Policy{
		Window: 2 * time.Second, Cooldown: 3 * time.Second, JitterPercent: client.Off, Ramp: 3 * time.Second, ProbeLease: time.Hour,
	}))
	guarded := &http.Client{Transport: client.Transport(b, nil)}
	var last string
	for began := time.Now(); time.Since(began) < 2*time.Minute; time.Sleep(5 * time.Millisecond) {
		result := "failed"
		response, err := guarded.Get(dependency + "/" + instance)
		if refusal, refused := errors.AsType[*client.RefusedError](err); refused {
			result = string(refusal.Reason)
		} else if err == nil {
			response.Body.Close()
			result = "ok"
		}
		if result != last {
			fmt.Println("result:", result)
		}
		last = result
	}
}
