// Package otlptest has an OTLP receiver for tests, which keeps what it is sent.
package otlptest

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Span is a span with its resource's attributes and its own.
type Span struct {
	ptrace.Span
	Resource, Attrs map[string]any
}

// Log is a log record with its resource's attributes and its own.
type Log struct {
	plog.LogRecord
	Resource, Attrs map[string]any
}

// Point is one data point. Value is a number, or a histogram's sum.
type Point struct {
	Metric          pmetric.Metric
	Resource, Attrs map[string]any
	Start, Time     time.Time
	Value           float64
	Histogram       pmetric.ExponentialHistogramDataPoint
	// NoValue marks the end of a series.
	NoValue bool
}

// Receiver takes OTLP over HTTP on loopback.
type Receiver struct {
	*httptest.Server

	mu        sync.Mutex
	intercept http.HandlerFunc
	headers   map[string][]http.Header // by signal
	spans     []Span
	logs      []Log
	points    []Point
}

// Start returns a receiver that runs until the test ends.
func Start(t testing.TB) *Receiver {
	r := New(t)
	r.Start()
	return r
}

// New returns a receiver whose Server has yet to be started.
func New(t testing.TB) *Receiver {
	r := &Receiver{headers: map[string][]http.Header{}}
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(r.serve))
	t.Cleanup(r.Close)
	return r
}

// Intercept has handler answer in the receiver's place, until it is called with nil.
func (r *Receiver) Intercept(handler http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = handler
}

// Requests returns the header of each request kept for "traces", "metrics" or "logs".
func (r *Receiver) Requests(signal string) []http.Header {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.headers[signal]
}

// Spans returns the spans with a name, in the order of their arrival.
func (r *Receiver) Spans(name string) []Span {
	return filter(r, &r.spans, func(s Span) bool { return s.Name() == name })
}

// Logs returns the log events with a name, in the order of their arrival.
func (r *Receiver) Logs(name string) []Log {
	return filter(r, &r.logs, func(l Log) bool { return l.EventName() == name })
}

// Points returns a metric's points in the order of their arrival. The rest of the arguments are
// pairs of key and value that a point or its resource must have.
func (r *Receiver) Points(name string, having ...any) []Point {
	return filter(r, &r.points, func(p Point) bool {
		if p.Metric.Name() != name {
			return false
		}
		for i := 0; i < len(having); i += 2 {
			if key := having[i].(string); p.Attrs[key] != having[i+1] && p.Resource[key] != having[i+1] {
				return false
			}
		}
		return true
	})
}

func filter[T any](r *Receiver, all *[]T, keep func(T) bool) (kept []T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, item := range *all {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func (r *Receiver) serve(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	intercept := r.intercept
	r.mu.Unlock()
	if intercept != nil {
		intercept(w, request)
		return
	}
	r.Keep(w, request)
}

// Keep takes a request as if it had not been intercepted.
func (r *Receiver) Keep(w http.ResponseWriter, request *http.Request) {
	body, err := readBody(request)
	r.mu.Lock()
	defer r.mu.Unlock()
	signal := strings.TrimPrefix(request.URL.Path, "/v1/")
	keep := map[string]func([]byte) error{"traces": r.keepSpans, "logs": r.keepLogs, "metrics": r.keepPoints}[signal]
	if keep == nil {
		http.NotFound(w, request)
		return
	}
	if err == nil {
		err = keep(body)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.headers[signal] = append(r.headers[signal], request.Header)
}

func readBody(request *http.Request) ([]byte, error) {
	if request.Header.Get("Content-Encoding") != "gzip" {
		return io.ReadAll(request.Body)
	}
	body, err := gzip.NewReader(request.Body)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(body)
}

func (r *Receiver) keepSpans(body []byte) error {
	data, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(body)
	if err != nil {
		return err
	}
	for _, process := range data.ResourceSpans().All() {
		for _, scope := range process.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				r.spans = append(r.spans, Span{span, process.Resource().Attributes().AsRaw(), span.Attributes().AsRaw()})
			}
		}
	}
	return nil
}

func (r *Receiver) keepLogs(body []byte) error {
	data, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(body)
	if err != nil {
		return err
	}
	for _, process := range data.ResourceLogs().All() {
		for _, scope := range process.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				r.logs = append(r.logs, Log{record, process.Resource().Attributes().AsRaw(), record.Attributes().AsRaw()})
			}
		}
	}
	return nil
}

func (r *Receiver) keepPoints(body []byte) error {
	data, err := new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(body)
	if err != nil {
		return err
	}
	for _, process := range data.ResourceMetrics().All() {
		resource := process.Resource().Attributes().AsRaw()
		for _, scope := range process.ScopeMetrics().All() {
			for _, metric := range scope.Metrics().All() {
				r.points = append(r.points, pointsOf(metric, resource)...)
			}
		}
	}
	return nil
}

func pointsOf(metric pmetric.Metric, resource map[string]any) (points []Point) {
	add := func(attributes pcommon.Map, start, now pcommon.Timestamp, value float64) *Point {
		points = append(points, Point{
			Metric: metric, Resource: resource, Attrs: attributes.AsRaw(), Start: start.AsTime(), Time: now.AsTime(), Value: value,
		})
		return &points[len(points)-1]
	}
	numbers := pmetric.NewNumberDataPointSlice()
	switch metric.Type() {
	case pmetric.MetricTypeGauge:
		numbers = metric.Gauge().DataPoints()
	case pmetric.MetricTypeSum:
		numbers = metric.Sum().DataPoints()
	case pmetric.MetricTypeExponentialHistogram:
		for _, h := range metric.ExponentialHistogram().DataPoints().All() {
			add(h.Attributes(), h.StartTimestamp(), h.Timestamp(), h.Sum()).Histogram = h
		}
	}
	for _, n := range numbers.All() {
		add(n.Attributes(), n.StartTimestamp(), n.Timestamp(), n.DoubleValue()).NoValue = n.Flags().NoRecordedValue()
	}
	return points
}
