// Package otelloop reports an [instrument.Source] as OpenTelemetry spans, log events and
// metrics, and as a Prometheus page. None of its work is done on a loop's thread.
//
// A program that embeds a loop calls [Start] with its own providers, and gives the result to
// its metric reader:
//
//	telemetry := otelloop.Start(loop.All(), otelloop.Options{TracerProvider: tracers})
//	defer telemetry.Close()
//	reader := sdkmetric.NewPeriodicReader(exporter, sdkmetric.WithProducer(telemetry))
//
// A program that watches other processes calls [Export], which sends each process as a
// resource of its own to wherever the OTEL_* variables say.
//
// Every name is defined in docs/telemetry.md.
package otelloop

const scopeName = "github.com/loopscope/loopscope/instrument/otelloop"
