package otlp

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

// MetricClient sends OTLP metric requests that are already encoded.
//
// The SDK's exporters put one resource in a request, which for a thousand processes would be a
// thousand round trips. So they are given an empty resource, and the body is swapped on its way
// out. Endpoints, headers, retries and the reading of answers stay theirs.
type MetricClient struct {
	sdkmetric.Exporter
	// Interval is the time between exports, and Timeout the most that one may take.
	Interval, Timeout time.Duration
}

// parcel travels in the context of an export.
type parcel struct {
	payload []byte
	// transient says that the last attempt failed in a way that OTLP allows to be retried.
	transient bool
}

// Refusal is a receiver's answer that it will never take some items. They must not be sent again.
type Refusal struct {
	error
	Items int
}

type parcelKey struct{}

// Send sends an ExportMetricsServiceRequest of so many points. Unless its error is a [Refusal],
// they may be sent again.
func (c *MetricClient) Send(ctx context.Context, payload []byte, points int) error {
	p := &parcel{payload: payload, transient: true}
	err := c.Export(context.WithValue(ctx, parcelKey{}, p), &metricdata.ResourceMetrics{Resource: resource.Empty()})
	if err != nil && !p.transient {
		return &Refusal{err, points}
	}
	return err
}

func (c *MetricClient) open(ctx context.Context, r *route) (err error) {
	if r.grpc {
		swap := otlpmetricgrpc.WithDialOption(grpc.WithUnaryInterceptor(swapMessage))
		c.Exporter, err = otlpmetricgrpc.New(ctx, append(options(r, otlpmetricgrpc.WithEndpoint, otlpmetricgrpc.WithInsecure), swap)...)
		return err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: r.tls, ForceAttemptHTTP2: true, IdleConnTimeout: 90 * time.Second}
	swap := otlpmetrichttp.WithHTTPClient(&http.Client{Transport: &swapBody{next: transport}, Timeout: r.timeout})
	c.Exporter, err = otlpmetrichttp.New(ctx, append(options(r, otlpmetrichttp.WithEndpoint, otlpmetrichttp.WithInsecure), swap)...)
	return err
}

func swapMessage(ctx context.Context, method string, _, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	p := ctx.Value(parcelKey{}).(*parcel)
	var message emptypb.Empty // its unknown fields are written out as they are
	message.ProtoReflect().SetUnknown(p.payload)
	err := invoke(ctx, method, &message, reply, conn, options...)
	p.transient = slices.Contains([]codes.Code{
		codes.Canceled, codes.DeadlineExceeded, codes.Aborted, codes.OutOfRange, codes.Unavailable, codes.DataLoss,
	}, status.Code(err))
	return err
}

// swapBody serves one request at a time, as the SDK's exporter makes them.
type swapBody struct {
	next http.RoundTripper
	zip  *gzip.Writer
}

func (s *swapBody) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body == nil { // a redirect that dropped the body
		return s.next.RoundTrip(request)
	}
	_ = request.Body.Close()
	p := request.Context().Value(parcelKey{}).(*parcel)
	body := p.payload
	if request.Header.Get("Content-Encoding") == "gzip" {
		body = s.compress(body)
	}
	request = request.Clone(request.Context())
	request.ContentLength = int64(len(body))
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	request.Body, _ = request.GetBody()
	response, err := s.next.RoundTrip(request)
	p.transient = err != nil || slices.Contains([]int{429, 502, 503, 504}, response.StatusCode)
	return response, err
}

// compress cannot fail, since it writes to memory.
func (s *swapBody) compress(payload []byte) []byte {
	var out bytes.Buffer
	if s.zip == nil {
		s.zip, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed)
	}
	s.zip.Reset(&out)
	_, _ = s.zip.Write(payload)
	_ = s.zip.Close()
	return out.Bytes()
}
