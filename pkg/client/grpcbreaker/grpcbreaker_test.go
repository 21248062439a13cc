package grpcbreaker_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
	"github.com/breakerd/breakerd/pkg/client/grpcbreaker"
)

func TestMain(m *testing.M) { RunWithoutLeaks(m) }

func Example() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	b, _ := c.Breaker("inventory")

	conn, _ := grpc.NewClient("127.0.0.1:50051", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithChainUnaryInterceptor(grpcbreaker.Unary(b)), grpc.WithChainStreamInterceptor(grpcbreaker.Stream(b)))
	defer conn.Close()

	c.ForceOpen("inventory")
	_, err := health.NewHealthClient(conn).Check(context.Background(), &health.HealthCheckRequest{})
	fmt.Println(status.Code(err), errors.Is(err, client.ErrRefused))
	// Output: Unavailable true
}

// puppet answers with the code named in the request, or hangs.
type puppet struct {
	health.UnimplementedHealthServer
}

func act(ctx context.Context, request *health.HealthCheckRequest) error {
	code, err := strconv.Atoi(request.GetService())
	if err != nil {
		<-ctx.Done()
		return status.FromContextError(ctx.Err()).Err()
	}
	return status.Error(codes.Code(code), "as asked")
}

func (puppet) Check(ctx context.Context, request *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	return &health.HealthCheckResponse{}, act(ctx, request)
}

func (puppet) Watch(request *health.HealthCheckRequest, stream health.Health_WatchServer) error {
	if request.GetService() == "greet" {
		_ = stream.Send(&health.HealthCheckResponse{})
	}
	return act(stream.Context(), request)
}

// register serves the health service's methods under their own name, and under that of an ordinary service.
func register(server *grpc.Server, service health.HealthServer) {
	health.RegisterHealthServer(server, service)
	ordinary := health.Health_ServiceDesc
	ordinary.ServiceName = "test.Orders"
	server.RegisterService(&ordinary, service)
}

// ordinaryConn sends a health client's calls to the ordinary service.
type ordinaryConn struct{ *grpc.ClientConn }

func (c ordinaryConn) Invoke(ctx context.Context, method string, request, reply any, opts ...grpc.CallOption) error {
	return c.ClientConn.Invoke(ctx, "/test.Orders/"+path.Base(method), request, reply, opts...)
}

func (c ordinaryConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	return c.ClientConn.NewStream(ctx, desc, "/test.Orders/"+path.Base(method), opts...)
}

func connect(t *testing.T, policy client.Policy, opts ...grpcbreaker.Option) (*clienttest.Breaker, health.HealthClient, *grpc.Server) {
	listener, err := net.Listen("tcp", FreeAddr(t))
	Must(t, err)
	server := grpc.NewServer()
	register(server, puppet{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	b := clienttest.NewBreaker(t, "dep", client.WithPolicy(policy))
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(grpcbreaker.Unary(b.Breaker, opts...)), grpc.WithStreamInterceptor(grpcbreaker.Stream(b.Breaker, opts...)))
	Must(t, err)
	t.Cleanup(func() { Must(t, conn.Close()) })
	return b, health.NewHealthClient(ordinaryConn{conn}), server
}

func asking(code codes.Code) *health.HealthCheckRequest {
	return &health.HealthCheckRequest{Service: strconv.Itoa(int(code))}
}

func tally(b *clienttest.Breaker) string {
	s := b.Stats()
	return fmt.Sprintf("%d ok, %d failed, %d ignored", s.Successes, s.Failures, s.Ignored)
}

func TestCodesAreClassifiedAndReturnedUnchanged(t *testing.T) {
	b, service, _ := connect(t, client.Policy{FailurePercent: client.Off})
	for code := range codes.Unauthenticated + 1 {
		_, err := service.Check(t.Context(), asking(code))
		Equal(t, "code", status.Code(err), code)
		stream, err := service.Watch(t.Context(), asking(code))
		Must(t, err)
		_, err = stream.Recv()
		Equal(t, "the stream ended", err != nil, true)
	}
	Equal(t, "counts", tally(b), "20 ok, 12 failed, 2 ignored")

	b, service, _ = connect(t, client.Policy{}, grpcbreaker.WithFailureCodes(codes.NotFound))
	_, _ = service.Check(t.Context(), asking(codes.NotFound))
	_, _ = service.Check(t.Context(), asking(codes.Internal))
	Equal(t, "counts", tally(b), "1 ok, 1 failed, 0 ignored")
}

func TestATimeoutAndADeadServerOpenTheCircuit(t *testing.T) {
	_, service, server := connect(t, client.Policy{FailureCount: 2, CallTimeout: 50 * time.Millisecond})
	_, err := service.Check(t.Context(), &health.HealthCheckRequest{Service: "hang"})
	Equal(t, "code", status.Code(err), codes.DeadlineExceeded)
	server.Stop()
	_, err = service.Check(t.Context(), asking(codes.OK))
	Equal(t, "refused", errors.Is(err, client.ErrRefused), false)
	_, err = service.Watch(t.Context(), asking(codes.OK))
	Equal(t, "refused and Unavailable", errors.Is(err, client.ErrRefused) && status.Code(err) == codes.Unavailable, true)
}

func TestAStreamKeepsItsSlotAndItsCallerMayEndIt(t *testing.T) {
	b, service, _ := connect(t, client.Policy{MaxConcurrent: 1})
	ctx, cancel := context.WithCancel(t.Context())
	stream, err := service.Watch(ctx, &health.HealthCheckRequest{Service: "greet"})
	Must(t, err)
	_, err = stream.Recv()
	Must(t, err)
	_, err = service.Check(t.Context(), asking(codes.OK))
	ErrorContains(t, err, "bulkhead")
	cancel()
	Must(t, b.Wait(t.Context()))
	Equal(t, "counts", tally(b), "1 ok, 0 failed, 0 ignored")
	_, err = service.Check(t.Context(), asking(codes.OK))
	Must(t, err)
}
