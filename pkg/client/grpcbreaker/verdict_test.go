package grpcbreaker_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
	"github.com/breakerd/breakerd/pkg/client/grpcbreaker"
)

// inMemory is a server with no socket, so that it can run on a fake clock.
type inMemory struct {
	health.HealthClient
	liveness health.HealthClient
	breaker  *clienttest.Breaker
	server   *grpc.Server
	down     atomic.Bool
}

func onFakeClock(t *testing.T, policy client.Policy, service health.HealthServer, test func(*testing.T, *inMemory)) {
	synctest.Test(t, func(t *testing.T) {
		m, listener := &inMemory{server: grpc.NewServer(), breaker: clienttest.NewBreaker(t, "dep", client.WithPolicy(policy))}, bufconn.Listen(1<<16)
		register(m.server, service)
		go func() { _ = m.server.Serve(listener) }()
		defer m.server.Stop()
		conn, err := grpc.NewClient("passthrough:dep", grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithIdleTimeout(0),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Hour, MaxDelay: time.Hour}}),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
				if m.down.Load() {
					return nil, errors.New("connection refused")
				}
				return listener.DialContext(ctx)
			}),
			grpc.WithUnaryInterceptor(grpcbreaker.Unary(m.breaker.Breaker)), grpc.WithStreamInterceptor(grpcbreaker.Stream(m.breaker.Breaker)))
		Must(t, err)
		defer conn.Close()
		m.HealthClient, m.liveness = health.NewHealthClient(ordinaryConn{conn}), health.NewHealthClient(conn)
		test(t, m)
	})
}

func TestAProbeReachesTheServerThroughTheReconnectBackoff(t *testing.T) {
	for _, policy := range []client.Policy{{}, {MinCalls: 20}} {
		onFakeClock(t, policy, puppet{}, func(t *testing.T, m *inMemory) {
			// nextCall returns the error of the next call that is admitted.
			nextCall := func() error {
				for ; ; time.Sleep(100 * time.Millisecond) {
					if _, err := m.Check(t.Context(), asking(codes.OK)); !errors.Is(err, client.ErrRefused) {
						return err
					}
				}
			}
			m.down.Store(true)
			for began := time.Now(); time.Since(began) < 85*time.Second; {
				Equal(t, "code", status.Code(nextCall()), codes.Unavailable)
			}
			s := m.breaker.Stats()
			Equal(t, "failures named grpc_unavailable", s.FailureKinds["grpc_unavailable"], s.Failures)
			m.down.Store(false)
			Must(t, nextCall())
		})
	}
}

func TestAStreamIsJudgedByItsEndUnlessItStaysHealthy(t *testing.T) {
	onFakeClock(t, client.Policy{Adaptive: true}, puppet{}, func(t *testing.T, m *inMemory) {
		greeted := func() health.Health_WatchClient {
			stream, err := m.Watch(t.Context(), &health.HealthCheckRequest{Service: "greet"})
			Must(t, err)
			_, err = stream.Recv()
			Must(t, err)
			return stream
		}
		old := greeted()
		time.Sleep(time.Hour)
		Equal(t, "counts after an hour", tally(m.breaker), "1 ok, 0 failed, 0 ignored")
		recent := greeted()
		m.server.Stop()
		for _, stream := range []health.Health_WatchClient{old, recent} {
			_, err := stream.Recv()
			Equal(t, "code", status.Code(err), codes.Unavailable)
		}
		Equal(t, "counts", tally(m.breaker), "1 ok, 1 failed, 0 ignored")
	})
}

func TestAHealthCheckThatWorksClosesNoCircuit(t *testing.T) {
	onFakeClock(t, client.Policy{FailureCount: 1}, puppet{}, func(t *testing.T, m *inMemory) {
		_, _ = m.Check(t.Context(), asking(codes.Internal))
		Must(t, m.breaker.Wait(t.Context()))
		_, err := m.liveness.Check(t.Context(), asking(codes.OK))
		Must(t, err)
		watch, err := m.liveness.Watch(t.Context(), &health.HealthCheckRequest{Service: "greet"})
		Must(t, err)
		_, err = watch.Recv()
		Must(t, errors.Join(err, m.breaker.Wait(t.Context())))
		Equal(t, "state", m.breaker.State(), client.HalfOpen)
		Equal(t, "counts", tally(m.breaker), "0 ok, 1 failed, 2 ignored")
		_, _ = m.liveness.Check(t.Context(), asking(codes.Unavailable))
		Equal(t, "state after one that fails", m.breaker.State(), client.Open)
	})
}

func TestACostPassesThroughAndABadOneIsNotForRetrying(t *testing.T) {
	onFakeClock(t, client.Policy{RateLimit: "10/s"}, puppet{}, func(t *testing.T, m *inMemory) {
		for _, step := range []struct {
			cost int
			want codes.Code
		}{{11, codes.InvalidArgument}, {10, codes.OK}, {1, codes.Unavailable}} {
			_, err := m.Check(client.ContextWithCost(t.Context(), step.cost), asking(codes.OK))
			Equal(t, fmt.Sprint("the code at a cost of ", step.cost), status.Code(err), step.want)
		}
	})
}

// garbler fails as a server does that cannot encode its own reply.
type garbler struct {
	health.UnimplementedHealthServer
}

func (garbler) Check(context.Context, *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	return nil, status.Error(codes.Internal, "grpc: error while marshaling: invalid UTF-8")
}

func TestOnlyTheCallersOwnMistakesAreIgnored(t *testing.T) {
	onFakeClock(t, client.Policy{}, garbler{}, func(t *testing.T, m *inMemory) {
		both := func(ctx context.Context, service string, opts ...grpc.CallOption) {
			_, err := m.Check(ctx, &health.HealthCheckRequest{Service: service}, opts...)
			ErrorContains(t, err)
			_, err = m.Watch(ctx, &health.HealthCheckRequest{Service: service}, opts...)
			ErrorContains(t, err)
		}
		both(t.Context(), "\xff")
		both(t.Context(), "too long", grpc.MaxCallSendMsgSize(1))
		both(t.Context(), "", grpc.UseCompressor("unknown"))
		both(metadata.AppendToOutgoingContext(t.Context(), "key", "a\nb"), "")
		Equal(t, "counts", tally(m.breaker), "0 ok, 0 failed, 8 ignored")
		_, _ = m.Check(t.Context(), asking(codes.OK))
		Equal(t, "kinds", fmt.Sprint(m.breaker.Stats().FailureKinds), "map[grpc_internal:1]")
	})
}
