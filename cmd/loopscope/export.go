package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/instrument/otelloop"
)

// flushDeadline is the longest that a collector can delay the exit.
const flushDeadline = 5 * time.Second

// startExport exports the source as the OTEL_* variables say, and returns its Prometheus page.
// Call stop after the source has closed.
func startExport(ctx context.Context, source instrument.Source) (metrics http.Handler, stop func(), err error) {
	exporter, err := otelloop.Export(ctx, source)
	if err != nil {
		return nil, nil, err
	}
	return exporter.Handler(), func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushDeadline)
		defer cancel()
		if err := exporter.Shutdown(ctx); err != nil {
			// A collector's outage must not change the exit status, which under run is the command's.
			say(fmt.Sprint("not all telemetry was delivered: ", strings.ReplaceAll(err.Error(), "\n", "; ")))
		}
	}, nil
}
