package otlp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
)

// items is how many each request holds.
const items = 3

func clientsOf(t *testing.T, variables map[string]string) (Config, error) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range variables {
		t.Setenv("OTEL_"+name, value)
	}
	return FromEnvironment()
}

func sendSome(ctx context.Context, c *Client) error {
	switch c.Signal {
	case Traces:
		return c.SendSpans(ctx, make(tracetest.SpanStubs, items).Snapshots())
	case Logs:
		return c.SendLogs(ctx, make([]sdklog.Record, items))
	}
	metrics := pmetric.NewMetrics()
	points := metrics.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics().AppendEmpty().SetEmptyGauge().DataPoints()
	for range items {
		points.AppendEmpty()
	}
	return c.SendMetrics(ctx, metrics)
}

// partial encodes a response, which is the same on the wire for all signals.
func partial(rejected int64) []byte {
	response := plogotlp.NewExportResponse()
	response.PartialSuccess().SetRejectedLogRecords(rejected)
	response.PartialSuccess().SetErrorMessage("too old")
	encoded, _ := response.MarshalProto()
	return encoded
}

func overHTTP(code int, retryAfter string, body []byte) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.Header().Set("Content-Type", protobuf)
		w.WriteHeader(code)
		_, _ = w.Write(body)
	})
}

func overGRPC(code codes.Code, retryAfter time.Duration, body []byte) http.Handler {
	return grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		var message emptypb.Empty
		_ = stream.RecvMsg(&message)
		answer := status.New(code, "no")
		if retryAfter > 0 {
			answer, _ = answer.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(retryAfter)})
		}
		if code != codes.OK {
			return answer.Err()
		}
		message.ProtoReflect().SetUnknown(body)
		return stream.SendMsg(&message)
	}))
}

// Each receiver gives its answer to the first request of a signal, and takes any later one.
func TestAnswers(t *testing.T) {
	const retried, taken, refused, later = "2 requests, <nil>", "1 requests, <nil>", "1 requests, 3 refused", "1 requests, not yet"
	type answer struct {
		first http.Handler
		want  string
	}
	answers := map[string]answer{
		"http/protobuf partial":   {overHTTP(200, "", partial(2)), "1 requests, 2 refused"},
		"http/protobuf warning":   {overHTTP(200, "", partial(0)), taken},
		"http/protobuf garbage":   {overHTTP(200, "", []byte("<html>")), taken},
		"http/protobuf in 1 h":    {overHTTP(429, "3600", nil), later},
		"http/protobuf at a date": {overHTTP(503, time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), nil), later},
		"http/protobuf hangs up":  {http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), retried},
		"http/protobuf to login":  {http.RedirectHandler("/login", http.StatusFound), refused},
		"http/protobuf moved":     {http.RedirectHandler("/new", http.StatusPermanentRedirect), "2 requests, <nil>"},
		"grpc partial":            {overGRPC(codes.OK, 0, partial(2)), "1 requests, 2 refused"},
		"grpc throttled":          {overGRPC(codes.ResourceExhausted, time.Millisecond, nil), retried},
		"grpc in 1 h":             {overGRPC(codes.Unavailable, time.Hour, nil), later},
	}
	for code, want := range map[int]string{
		202: taken, 400: refused, 401: refused, 404: refused, 413: refused, 500: refused, 429: retried, 502: retried, 503: retried, 504: retried,
	} {
		answers[fmt.Sprint("http/protobuf ", code)] = answer{overHTTP(code, "", nil), want}
	}
	for code, want := range map[codes.Code]string{
		codes.InvalidArgument: refused, codes.Unauthenticated: refused, codes.Internal: refused, codes.ResourceExhausted: refused,
		codes.Unavailable: retried, codes.Aborted: retried, codes.DeadlineExceeded: retried,
	} {
		answers[fmt.Sprint("grpc ", code)] = answer{overGRPC(code, 0, nil), want}
	}

	var sends sync.WaitGroup
	defer sends.Wait()
	for name, answer := range answers {
		protocol, _, _ := strings.Cut(name, " ")
		taking := map[string]http.Handler{"grpc": overGRPC(codes.OK, 0, nil), "http/protobuf": overHTTP(200, "", nil)}[protocol]
		for i := range 3 {
			var requests atomic.Int64
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if n := requests.Add(1); n == 1 {
					answer.first.ServeHTTP(w, r)
				} else {
					taking.ServeHTTP(w, r)
				}
			}))
			server.Config.Protocols = new(http.Protocols)
			server.Config.Protocols.SetHTTP1(true)
			server.Config.Protocols.SetUnencryptedHTTP2(true)
			server.Start()
			t.Cleanup(server.Close)
			config, err := clientsOf(t, map[string]string{"EXPORTER_OTLP_ENDPOINT": server.URL, "EXPORTER_OTLP_PROTOCOL": protocol})
			if err != nil {
				t.Fatal(err)
			}
			client := []*Client{config.Spans, config.Logs, config.Metrics}[i]
			sends.Go(func() {
				defer client.Shutdown(t.Context()) //nolint:errcheck // all is sent
				outcome := "<nil>"
				err := sendSome(t.Context(), client)
				if refusal, ok := errors.AsType[*Refusal](err); ok {
					outcome = fmt.Sprint(refusal.Items, " refused")
				} else if err != nil {
					outcome = "not yet"
				}
				if got := fmt.Sprint(requests.Load(), " requests, ", outcome); got != answer.want {
					t.Errorf("%s, %s: got %s (%v), want %s", name, client.Signal, got, err, answer.want)
				}
			})
		}
	}
}

// Nothing is sent to these.
func TestEndpoints(t *testing.T) {
	for _, c := range []struct {
		variable, value, insecure string
		grpc                      bool
		want                      string
	}{
		{"ENDPOINT", "", "", false, "http://localhost:4318/v1/logs"},
		{"ENDPOINT", "", "false", true, "https://localhost:4317/v1/logs"},
		{"ENDPOINT", "https://user:secret@localhost/a%2Fb/?key=secret", "true", false, "https://localhost/a%2Fb/v1/logs"},
		{"LOGS_ENDPOINT", "HTTP://localhost:1/in/", "", false, "http://localhost:1/in/"},
		{"LOGS_ENDPOINT", "localhost:1", "", true, "https://localhost:1"},
		{"LOGS_ENDPOINT", "[::1]:1", "TRUE", true, "http://[::1]:1"},
	} {
		_, _ = clientsOf(t, map[string]string{"EXPORTER_OTLP_" + c.variable: c.value, "EXPORTER_OTLP_INSECURE": c.insecure})
		var env environment
		if got := env.endpoint(Logs, c.grpc, false).String(); got != c.want || env.err != nil {
			t.Errorf("%+v: got %s, %v", c, got, env.err)
		}
	}
}
