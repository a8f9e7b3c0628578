package otelloop

import (
	"cmp"
	"context"
	"errors"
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

// push exports every subject once. What the receiver refuses is dropped and counted. At any other
// failure it gives up, and leaves the rest to the next export.
func (e *Exporter) push(ctx context.Context) (failure error) {
	t := e.telemetry
	t.exporting.Lock()
	defer t.exporting.Unlock()
	ctx, cancel := context.WithTimeout(ctx, e.metrics.Timeout)
	defer cancel()
	ended := t.stream.begin()
	defer t.stream.finish()

	for rest := t.subjects(t.source.Loops(), ended); len(rest) > 0; {
		batch := rest[:min(len(rest), subjectsPerRequest)]
		request, news := e.encode(batch)
		payload, err := request.marshal()
		if err == nil {
			err = e.metrics.Send(ctx, payload, request.data.DataPointCount())
		}
		t.health.exported(otlp.Metrics, err)
		failure = cmp.Or(failure, err)
		if refusal, ok := errors.AsType[*otlp.Refusal](err); ok {
			t.health.drop(droppedPoints, refusal.Items)
			if len(batch) == len(rest) && len(batch) > 1 {
				// The last subject is loopscope itself. It is read anew and goes alone, to tell of the loss.
				batch = batch[:len(batch)-1]
			}
		} else if err != nil {
			t.stream.retry(rest)
			break
		}
		for i, subject := range batch {
			t.stream.settle(subject, news[i])
		}
		rest = rest[len(batch):]
	}
	return failure
}

func (e *Exporter) encode(batch []subject) (_ *request, news []told) {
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
	return request, news
}
