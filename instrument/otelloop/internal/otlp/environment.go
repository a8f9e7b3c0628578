// Package otlp makes the OpenTelemetry SDK's OTLP exporters as the OTEL_* variables say.
//
// The SDK reads most of the variables. This package decides whether a signal is exported at all,
// and refuses the values for which the SDK would quietly use a default.
package otlp

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploggrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/net/http/httpguts"
)

// Signal is a kind of telemetry.
type Signal string

// The signals.
const (
	Traces  Signal = "traces"
	Metrics Signal = "metrics"
	Logs    Signal = "logs"
)

// Clients has an exporter for each signal that is to be exported, and nil for the others.
type Clients struct {
	Spans   sdktrace.SpanExporter
	Logs    sdklog.Exporter
	Metrics *MetricClient
	// SpanQueue and LogQueue are how many items may wait for export.
	SpanQueue, LogQueue int
}

// FromEnvironment makes the clients. None connects before it has something to send.
func FromEnvironment(ctx context.Context) (c Clients, err error) {
	if strings.EqualFold(variable("OTEL_SDK_DISABLED"), "true") {
		return c, nil
	}
	var env environment
	traces, logs, metrics := env.route(Traces), env.route(Logs), env.route(Metrics)
	if traces != nil {
		c.SpanQueue = env.number("OTEL_BSP_MAX_QUEUE_SIZE", sdktrace.DefaultMaxQueueSize)
	}
	if logs != nil {
		c.LogQueue = env.number("OTEL_BLRP_MAX_QUEUE_SIZE", sdktrace.DefaultMaxQueueSize)
	}
	if metrics != nil {
		c.Metrics = &MetricClient{
			Interval: env.milliseconds("OTEL_METRIC_EXPORT_INTERVAL", time.Minute),
			Timeout:  env.milliseconds("OTEL_METRIC_EXPORT_TIMEOUT", 30*time.Second),
		}
	}
	if env.err != nil {
		return Clients{}, env.err
	}
	if traces != nil || logs != nil || metrics != nil {
		tidy()
	}

	var errs [3]error
	switch {
	case traces == nil:
	case traces.grpc:
		c.Spans, errs[0] = otlptracegrpc.New(ctx, options(traces, otlptracegrpc.WithEndpoint, otlptracegrpc.WithInsecure)...)
	default:
		protobuf := otlptracehttp.WithEncoding(otlptracehttp.EncodingProtobuf)
		c.Spans, errs[0] = otlptracehttp.New(ctx, append(options(traces, otlptracehttp.WithEndpoint, otlptracehttp.WithInsecure), protobuf)...)
	}
	switch {
	case logs == nil:
	case logs.grpc:
		c.Logs, errs[1] = otlploggrpc.New(ctx, options(logs, otlploggrpc.WithEndpoint, otlploggrpc.WithInsecure)...)
	default:
		c.Logs, errs[1] = otlploghttp.New(ctx, options(logs, otlploghttp.WithEndpoint, otlploghttp.WithInsecure)...)
	}
	if metrics != nil {
		errs[2] = c.Metrics.open(ctx, metrics)
	}
	return c, errors.Join(errs[:]...)
}

// route is how one signal is sent.
type route struct {
	grpc bool
	// address is a gRPC endpoint given as host:port, which other languages' SDKs take and Go's does not.
	address string
	// plain says to use the specification's default, http://localhost, where Go's SDK would use https.
	plain   bool
	tls     *tls.Config
	timeout time.Duration
}

// options returns what an exporter cannot learn of a route from the environment.
func options[Option any](r *route, withEndpoint func(string) Option, withInsecure func() Option) []Option {
	switch {
	case r.address != "":
		return []Option{withEndpoint(r.address)}
	case r.plain:
		return []Option{withInsecure()}
	}
	return nil
}

// environment reads variables and keeps the first error.
type environment struct{ err error }

func (e *environment) fail(name, format string, args ...any) {
	e.err = cmp.Or(e.err, fmt.Errorf("%s: %w", name, fmt.Errorf(format, args...)))
}

// variable returns a value without the space, carriage return or last comma that a file may leave on it.
func variable(name string) string {
	return strings.TrimRight(strings.TrimSpace(os.Getenv(name)), ", ")
}

// tidy has the SDK read what this package has. For a stray space, its log exporters would drop an
// endpoint and send to their default one, and for a last comma drop all headers.
func tidy() {
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_EXPORTER_OTLP_") && value != variable(name) {
			_ = os.Setenv(name, variable(name)) // the name is valid, since it was set
		}
	}
}

// setting returns the signal's own variable for an option if it is set, and otherwise the common one.
func setting(signal Signal, option string) (name, value string) {
	name = "OTEL_EXPORTER_OTLP_" + strings.ToUpper(string(signal)) + "_" + option
	if variable(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + option
	}
	return name, variable(name)
}

// wanted reports whether a signal is exported. The variables may be meant for a watched program
// too, so an exporter that only its SDK has is no error.
func wanted(signal Signal) bool {
	name := "OTEL_" + strings.ToUpper(string(signal)) + "_EXPORTER"
	exporters := strings.ToLower(variable(name))
	if exporters == "" {
		_, endpoint := setting(signal, "ENDPOINT")
		return endpoint != ""
	}
	for exporter := range strings.SplitSeq(exporters, ",") {
		if strings.TrimSpace(exporter) == "otlp" {
			return true
		}
	}
	if exporters != "none" {
		slog.Warn("a signal is not exported, since otlp is the only exporter", name, exporters)
	}
	return false
}

// route returns nil for a signal that is not exported.
func (e *environment) route(signal Signal) *route {
	if !wanted(signal) {
		return nil
	}
	e.checkHeaders(signal)
	timeout, _ := setting(signal, "TIMEOUT")
	r := &route{tls: e.tls(signal), timeout: e.milliseconds(timeout, 10*time.Second)}
	switch name, protocol := setting(signal, "PROTOCOL"); strings.ToLower(protocol) {
	case "grpc":
		r.grpc = true
	case "", "http/protobuf", "http/json": // a receiver of JSON takes protobuf at the same address
	default:
		e.fail(name, "%q is neither grpc nor http/protobuf", protocol)
	}

	name, endpoint := setting(signal, "ENDPOINT")
	if endpoint == "" {
		_, insecure := setting(signal, "INSECURE")
		r.plain = r.tls == nil && insecure == ""
		return r
	}
	if u, err := url.Parse(endpoint); err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https") {
		return r
	}
	if _, _, err := net.SplitHostPort(endpoint); err == nil && r.grpc && !strings.Contains(endpoint, "/") {
		r.address = endpoint
		return r
	}
	// The value is not quoted, since it may hold a password.
	e.fail(name, "want a URL such as http://localhost:4318")
	return r
}

// checkHeaders refuses a header that the SDK would leave out. It quotes none, since they hold secrets.
func (e *environment) checkHeaders(signal Signal) {
	name, headers := setting(signal, "HEADERS")
	if headers == "" {
		return
	}
	for i, header := range strings.Split(headers, ",") {
		key, escaped, found := strings.Cut(header, "=")
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if !found || err != nil || !httpguts.ValidHeaderFieldName(strings.TrimSpace(key)) || !httpguts.ValidHeaderFieldValue(value) {
			e.fail(name, "header %d is not key=value, with any comma or percent sign in the value percent-encoded", i+1)
		}
	}
}

// tls returns nil unless a certificate is set.
func (e *environment) tls(signal Signal) (config *tls.Config) {
	if name, file := setting(signal, "CERTIFICATE"); file != "" {
		config = &tls.Config{RootCAs: x509.NewCertPool()}
		if pem, err := os.ReadFile(file); err != nil {
			e.fail(name, "%w", err)
		} else if !config.RootCAs.AppendCertsFromPEM(pem) {
			e.fail(name, "%s holds no PEM certificate", file)
		}
	}
	name, certificate := setting(signal, "CLIENT_CERTIFICATE")
	if keyName, key := setting(signal, "CLIENT_KEY"); certificate != "" || key != "" {
		pair, err := tls.LoadX509KeyPair(certificate, key)
		if err != nil {
			e.fail(name+" and "+keyName, "%w", err)
		}
		config = cmp.Or(config, &tls.Config{})
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

func (e *environment) number(name string, otherwise int) int {
	if variable(name) == "" {
		return otherwise
	}
	n, err := strconv.ParseInt(variable(name), 10, 32)
	if err != nil || n <= 0 {
		e.fail(name, "%q is not a positive whole number", variable(name))
	}
	return int(n)
}

func (e *environment) milliseconds(name string, otherwise time.Duration) time.Duration {
	return time.Duration(e.number(name, int(otherwise.Milliseconds()))) * time.Millisecond
}
