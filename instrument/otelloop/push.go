package otelloop

import (
	"context"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/instrument/otelloop/internal/otlp"
)

// subjectsPerRequest keeps a request near 1 MiB, a quarter of what a gRPC receiver takes.
const subjectsPerRequest = 64

// pushEvery exports metrics until ctx ends. A slow receiver makes exports rarer, never more at once.
func (e *Exporter) pushEvery(ctx context.Context) {
	ticker := time.NewTicker(e.metrics.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-e.telemetry.stream.crowded:
		case <-ctx.Done():
			return
		}
		_ = e.push(ctx) // counted and logged
	}
}

// push exports every subject once. It gives up at the first request that does not arrive,
// and leaves the rest to the next export.
func (e *Exporter) push(ctx context.Context) error {
	t := e.telemetry
	t.exporting.Lock()
	defer t.exporting.Unlock()
	ctx, cancel := context.WithTimeout(ctx, e.metrics.Timeout)
	defer cancel()
	ended := t.stream.begin()
	defer t.stream.finish()

	for rest := t.subjects(t.source.Loops(), ended); len(rest) > 0; {
		batch := rest[:min(len(rest), subjectsPerRequest)]
		payload, news, err := e.encode(batch)
		var arrived bool
		if err == nil {
			arrived, err = e.metrics.Send(ctx, payload)
		}
		if context.Cause(ctx) != errShutdown {
			t.health.exported(otlp.Metrics, err)
		}
		if !arrived {
			t.stream.retry(rest, ended)
			return err
		}
		for i, subject := range batch {
			t.stream.settle(subject, news[i])
		}
		rest = rest[len(batch):]
	}
	return nil
}

func (e *Exporter) encode(batch []subject) (payload []byte, news []told, err error) {
	t, request := e.telemetry, newRequest(e.telemetry.stream)
	var process *instrument.Snapshot
	var r reading
	for _, subject := range batch {
		switch s := subject.snapshot; {
		case s == nil:
			request.resource(e.resources.of(&e.resources.self))
		case process == nil || compareProcesses(process, s) != 0:
			process = s
			request.resource(e.resources.of(&s.Identity))
		}
		r = t.read(subject, r.points)
		news = append(news, t.stream.news(subject, &r))
		request.add(&r)
	}
	payload, err = request.marshal()
	return payload, news, err
}
