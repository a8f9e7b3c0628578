// Command telemetry measures what exporting costs: for a fleet of loops, and in an embedded echo server.
//
//	go run ./telemetry [-rounds N] [fleet|agent|echo]
package main

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/loopscope/loopscope/bench/measure"
)

var rounds = flag.Int("rounds", 9, "how many rounds each comparison has")

func main() {
	flag.Parse()
	switch part := flag.Arg(0); part {
	case "sink":
		sink()
	case "server":
		server(flag.Arg(1))
	default:
		receiver := startSelf(-1, "sink")
		defer receiver.Stop()
		endpoint := receiver.Await("listening on")
		for _, p := range []struct {
			name string
			run  func(endpoint string)
		}{{"fleet", fleet}, {"agent", agent}, {"echo", echo}} {
			if part == "" || part == p.name {
				p.run(endpoint)
			}
		}
	}
}

func startSelf(core int, arguments ...string) *measure.Program {
	return measure.Start(core, append([]string{measure.Must(os.Executable())}, arguments...)...)
}

// sink takes OTLP over HTTP and throws it away. It is a process apart so that its CPU time is.
func sink() {
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
	}))
	fmt.Println("listening on", receiver.URL)
	select {}
}

// configure replaces the OTEL_* variables with an endpoint and the given ones.
func configure(endpoint string, variables ...string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			measure.Check(os.Unsetenv(name))
		}
	}
	for _, variable := range append(variables, "OTEL_EXPORTER_OTLP_ENDPOINT="+endpoint) {
		name, value, _ := strings.Cut(variable, "=")
		measure.Check(os.Setenv(name, value))
	}
}
