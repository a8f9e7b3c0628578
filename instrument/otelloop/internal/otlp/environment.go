package otlp

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	grpcgzip "google.golang.org/grpc/encoding/gzip"
)

const userAgent = "loopscope"

// Config has a client and its settings for each signal that is exported, and nil for the others.
type Config struct {
	Spans, Logs, Metrics *Client
	// SpanQueue and LogQueue are how many items may wait for export.
	SpanQueue, LogQueue int
	// Interval is the time between exports of metrics, and Timeout the most that one may take.
	Interval, Timeout time.Duration
	Temporality       sdkmetric.TemporalitySelector
}

// FromEnvironment makes the clients. None connects before it has something to send.
func FromEnvironment() (c Config, err error) {
	if strings.EqualFold(variable("OTEL_SDK_DISABLED"), "true") {
		return c, nil
	}
	var env environment
	c.Spans, c.Logs, c.Metrics = env.client(Traces), env.client(Logs), env.client(Metrics)
	if c.Spans != nil {
		c.SpanQueue = env.number("OTEL_BSP_MAX_QUEUE_SIZE", sdktrace.DefaultMaxQueueSize)
	}
	if c.Logs != nil {
		c.LogQueue = env.number("OTEL_BLRP_MAX_QUEUE_SIZE", sdktrace.DefaultMaxQueueSize)
	}
	if c.Metrics != nil {
		c.Interval = env.milliseconds("OTEL_METRIC_EXPORT_INTERVAL", time.Minute)
		c.Timeout = env.milliseconds("OTEL_METRIC_EXPORT_TIMEOUT", 30*time.Second)
		switch strings.ToLower(variable("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE")) {
		case "delta":
			c.Temporality = sdkmetric.DeltaTemporalitySelector
		case "lowmemory":
			c.Temporality = sdkmetric.LowMemoryTemporalitySelector
		default:
			c.Temporality = sdkmetric.DefaultTemporalitySelector
		}
	}
	return c, env.err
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

// client returns nil for a signal that is not exported.
func (e *environment) client(signal Signal) *Client {
	if !wanted(signal) {
		return nil
	}
	timeoutName, _ := setting(signal, "TIMEOUT")
	c := &Client{Signal: signal, header: e.headers(signal), timeout: e.milliseconds(timeoutName, 10*time.Second)}
	_, compression := setting(signal, "COMPRESSION")
	compress, config := strings.EqualFold(compression, "gzip"), e.tls(signal)
	switch name, protocol := setting(signal, "PROTOCOL"); strings.ToLower(protocol) {
	case "grpc":
		if err := c.useGRPC(e.endpoint(signal, true, config != nil), config, compress); err != nil {
			e.fail(name, "%w", err)
		}
	case "", "http/protobuf", "http/json": // a receiver of JSON takes protobuf at the same address
		c.useHTTP(e.endpoint(signal, false, config != nil), config, compress)
	default:
		e.fail(name, "%q is neither grpc nor http/protobuf", protocol)
	}
	return c
}

func (c *Client) useGRPC(endpoint *url.URL, config *tls.Config, compress bool) (err error) {
	security := insecure.NewCredentials()
	if endpoint.Scheme == "https" {
		security = credentials.NewTLS(config)
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(security), grpc.WithUserAgent(userAgent)}
	if compress {
		options = append(options, grpc.WithDefaultCallOptions(grpc.UseCompressor(grpcgzip.Name)))
	}
	c.conn, err = grpc.NewClient("dns:///"+endpoint.Host, options...)
	return err
}

func (c *Client) useHTTP(endpoint *url.URL, config *tls.Config, compress bool) {
	c.url = endpoint.String()
	c.http = &http.Client{CheckRedirect: keepPosting, Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, ForceAttemptHTTP2: true, IdleConnTimeout: 90 * time.Second,
	}}
	c.header.Set("Content-Type", protobuf)
	c.header.Set("User-Agent", cmp.Or(c.header.Get("User-Agent"), userAgent))
	if compress {
		c.header.Set("Content-Encoding", "gzip")
		c.zip, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	}
}

// endpoint returns where a signal goes, without user or query. Its scheme says whether to use TLS.
func (e *environment) endpoint(signal Signal, overGRPC, hasCertificate bool) *url.URL {
	name, value := setting(signal, "ENDPOINT")
	_, plain := setting(signal, "INSECURE")
	scheme := "https://" // for an endpoint that names none
	if strings.EqualFold(plain, "true") {
		scheme = "http://"
	} else if value == "" && plain == "" && !hasCertificate {
		scheme = "http://" // the specification's default
	}
	_, _, notAddress := net.SplitHostPort(value)
	switch {
	case value == "" && overGRPC:
		value = scheme + "localhost:4317"
	case value == "":
		value = scheme + "localhost:4318"
	case overGRPC && notAddress == nil && !strings.Contains(value, "/"):
		value = scheme + value
	}

	u, err := url.Parse(value)
	if err != nil || u.Host == "" || !slices.Contains([]string{"http", "https"}, u.Scheme) {
		e.fail(name, "want a URL such as http://localhost:4318") // the value may hold a password
		return &url.URL{}
	}
	u = &url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
	if name == "OTEL_EXPORTER_OTLP_ENDPOINT" { // a signal's own is used as it is
		return u.JoinPath("v1", string(signal))
	}
	return u
}

// headers quotes none in an error, since they hold secrets.
func (e *environment) headers(signal Signal) http.Header {
	headers := http.Header{}
	name, list := setting(signal, "HEADERS")
	if list == "" {
		return headers
	}
	for i, header := range strings.Split(list, ",") {
		key, escaped, found := strings.Cut(header, "=")
		key = strings.TrimSpace(key)
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if !found || err != nil || !httpguts.ValidHeaderFieldName(key) || !httpguts.ValidHeaderFieldValue(value) {
			e.fail(name, "header %d is not key=value, with any comma or percent sign in the value percent-encoded", i+1)
		}
		headers.Set(key, value)
	}
	return headers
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
