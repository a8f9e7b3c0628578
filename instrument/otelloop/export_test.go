package otelloop

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig/otlptest"
)

var signals = []string{"traces", "metrics", "logs"}

func TestWithoutVariablesTheSourceIsLeftAlone(t *testing.T) {
	source := new(source)
	exporter, err := Export(t.Context(), source)
	must(t, err)
	if len(exporter.senders) > 0 {
		t.Fatal("an exporter was made")
	}
	must(t, exporter.Shutdown(t.Context()))
	equal(t, "calls", source.calls.Load(), 0)
}

func TestChoiceOfSignals(t *testing.T) {
	for _, c := range []struct{ name, value, want string }{
		{"OTEL_SDK_DISABLED", "false", "traces metrics logs"},
		{"OTEL_SDK_DISABLED", " TRUE", ""},
		{"OTEL_LOGS_EXPORTER", "none", "traces metrics"},
		{"OTEL_METRICS_EXPORTER", "prometheus", "traces logs"},
		{"OTEL_TRACES_EXPORTER", "console, OTLP", "traces metrics logs"},
		{"OTEL_EXPORTER_OTLP_PROTOCOL", "http/json", "traces metrics logs"},
	} {
		t.Run(c.name+"="+c.value, func(t *testing.T) {
			receiver, source := otlptest.Start(t), new(source)
			_, stop := exportTo(t, receiver, source, c.name, c.value)
			source.Publish(stall(1, instrument.Ended, 200))
			stop()
			var got []string
			for _, signal := range signals {
				if len(receiver.Requests(signal)) > 0 {
					got = append(got, signal)
				}
			}
			equal(t, "signals", strings.Join(got, " "), c.want)
		})
	}
}

func TestOneSignalsEndpointTurnsOnThatSignalOnly(t *testing.T) {
	receiver := otlptest.Start(t)
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", receiver.URL+"/v1/traces")
	exporter, err := Export(t.Context(), new(source))
	must(t, err)
	if exporter.spans == nil || len(exporter.senders) != 1 {
		t.Fatalf("got %+v", exporter)
	}
	must(t, exporter.Shutdown(t.Context()))
}

func TestBadVariablesAreNamed(t *testing.T) {
	for name, value := range map[string]string{
		"OTEL_EXPORTER_OTLP_ENDPOINT":           "127.0.0.1:1",
		"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT":      "http://user:secret@[",
		"OTEL_EXPORTER_OTLP_PROTOCOL":           "gprc",
		"OTEL_EXPORTER_OTLP_CERTIFICATE":        os.DevNull,
		"OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE": "missing.pem",
		"OTEL_EXPORTER_OTLP_HEADERS":            "Authorization: Bearer secret",
		"OTEL_EXPORTER_OTLP_LOGS_HEADERS":       "Authorization: Basic secret==",
		"OTEL_EXPORTER_OTLP_TRACES_HEADERS":     "a=b,key=secret%",
		"OTEL_EXPORTER_OTLP_TIMEOUT":            "5s",
		"OTEL_METRIC_EXPORT_INTERVAL":           "0",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", otlptest.Start(t).URL)
			t.Setenv(name, value)
			_, err := Export(t.Context(), new(source))
			if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "secret") {
				t.Errorf("got %v", err)
			}
		})
	}
}

// startTLS starts a receiver that wants a client's certificate, and sets the variables for it.
func startTLS(t *testing.T) *otlptest.Receiver {
	receiver := otlptest.New(t)
	receiver.EnableHTTP2, receiver.TLS = true, &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	receiver.StartTLS()
	key, err := x509.MarshalPKCS8PrivateKey(receiver.TLS.Certificates[0].PrivateKey)
	must(t, err)
	for option, block := range map[string]*pem.Block{
		"CERTIFICATE":        {Type: "CERTIFICATE", Bytes: receiver.Certificate().Raw},
		"CLIENT_CERTIFICATE": {Type: "CERTIFICATE", Bytes: receiver.Certificate().Raw},
		"CLIENT_KEY":         {Type: "PRIVATE KEY", Bytes: key},
	} {
		file := filepath.Join(t.TempDir(), "file.pem")
		must(t, os.WriteFile(file, pem.EncodeToMemory(block), 0o600))
		t.Setenv("OTEL_EXPORTER_OTLP_"+option, file)
	}
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20abc,") // as people leave them
	t.Setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip\r")
	return receiver
}

func TestTLSHeadersAndCompressionOverHTTP(t *testing.T) {
	receiver, source := startTLS(t), new(source).set(snapshot(1))
	_, stop := exportTo(t, receiver, source)
	source.Publish(stall(1, instrument.Ended, 200))
	stop()
	for _, signal := range signals {
		header := only(t, receiver.Requests(signal))
		equal(t, signal, header.Get("Authorization")+" "+header.Get("Content-Encoding"), "Bearer abc gzip")
	}
	only(t, receiver.Points("eventloop.lag"))
}

func TestTLSHeadersAndCompressionOverGRPC(t *testing.T) {
	receiver, source := startTLS(t), new(source)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		return errors.Join(stream.RecvMsg(new(emptypb.Empty)), stream.SendMsg(new(emptypb.Empty)))
	}))
	var calls atomic.Int64
	receiver.Intercept(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		equal(t, r.URL.Path, r.Header.Get("Authorization")+" "+r.Header.Get("Grpc-Encoding"), "Bearer abc gzip")
		server.ServeHTTP(w, r)
	})
	_, stop := exportTo(t, receiver, source, "OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	source.Publish(stall(1, instrument.Ended, 200))
	stop()
	equal(t, "calls", calls.Load(), 3)
}

// While the receiver hangs, notices are still read, the queues stay bounded, and every span
// either arrives later or is counted.
func TestHungReceiver(t *testing.T) {
	const stalls, queue = 300, 16
	receiver, source, release := otlptest.Start(t), new(source), make(chan struct{})
	receiver.Intercept(func(w http.ResponseWriter, r *http.Request) { <-release; unavailable(w, r) })
	exporter, stop := exportTo(t, receiver, source,
		"OTEL_BSP_MAX_QUEUE_SIZE", "16", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "4", "OTEL_METRIC_EXPORT_INTERVAL", "20")
	for pid := range stalls {
		source.Publish(stall(pid+1, instrument.Ended, 200))
	}
	health := exporter.telemetry.health
	dropped := func() int {
		health.mu.Lock()
		defer health.mu.Unlock()
		return int(health.dropped[droppedSpans])
	}
	await(t, "the overflow", func() bool { return dropped() == stalls-queue })
	receiver.Intercept(nil)
	close(release)
	must(t, exporter.Flush(t.Context()))

	source.Publish(stall(9999, instrument.Ended, 200))
	stop()
	spans := receiver.Spans("eventloop.stall")
	equal(t, "arrived or counted", len(spans)+dropped(), stalls+1)
	equal(t, "after the outage", spans[len(spans)-1].Resource["service.name"], any("api9999"))
	reported := receiver.Points("loopscope.dropped", "loopscope.dropped.kind", droppedSpans)
	equal(t, "reported", reported[len(reported)-1].Value, float64(dropped()))
}

func TestOnlyWhatWasRejectedIsCounted(t *testing.T) {
	receiver, source := otlptest.Start(t), new(source)
	response := ptraceotlp.NewExportResponse()
	response.PartialSuccess().SetRejectedSpans(2)
	body, _ := response.MarshalProto()
	receiver.Intercept(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/x-protobuf")
		_, _ = w.Write(body)
	})
	exporter, stop := exportTo(t, receiver, source, "OTEL_METRICS_EXPORTER", "none", "OTEL_BLRP_SCHEDULE_DELAY", "3600000")
	for pid := range 5 {
		source.Publish(stall(pid+1, instrument.Ended, 200))
	}
	stop()
	equal(t, "spans", exporter.telemetry.health.dropped[droppedSpans], 2)
	equal(t, "log events", exporter.telemetry.health.dropped[droppedLogs], 2)
}

func TestShutdownKeepsItsDeadline(t *testing.T) {
	receiver, source := otlptest.Start(t), new(source)
	hung := t.Context()
	receiver.Intercept(func(http.ResponseWriter, *http.Request) { <-hung.Done() })
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.URL)
	t.Setenv("OTEL_METRIC_EXPORT_INTERVAL", "1")
	exporter, err := Export(t.Context(), source)
	must(t, err)
	source.Publish(stall(1, instrument.Ended, 200))

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	start := time.Now()
	if err := exporter.Shutdown(ctx); err == nil || time.Since(start) > 5*time.Second {
		t.Errorf("got %v after %v", err, time.Since(start))
	}
}
