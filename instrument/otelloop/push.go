package otelloop

import (
	"context"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/instrument/otelloop/internal/otlp"
)

// subjectsPerRequest keeps a request near 1 MiB, a quarter of what a gRPC receiver takes.
const subjectsPerRequest = 64

// startPushing exports metrics at every interval. A slow receiver makes exports rarer, never more
// at once. Stopping lets one that is under way finish, since cut short it might arrive and yet be
// sent again.
func (e *Exporter) startPushing() (stop func(context.Context)) {
	pushing, abort := context.WithCancel(context.Background())
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		ticker := time.NewTicker(e.metrics.Interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
			case <-e.telemetry.stream.crowded:
			case <-stopping:
				return
			}
			_ = e.push(pushing) // counted and logged
		}
	}()
	return func(ctx context.Context) {
		close(stopping)
		select {
		case <-stopped:
		case <-ctx.Done():
		}
		abort()
		<-stopped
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
		t.health.exported(otlp.Metrics, err)
		if !arrived {
			t.stream.retry(rest)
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
