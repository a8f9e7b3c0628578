package otelloop

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/instrument/otelloop/internal/otlp"
)

// subjectsPerRequest keeps a request near 1 MiB, a quarter of what a gRPC receiver takes.
const subjectsPerRequest = 64

// pusher exports metrics at every interval. A slow receiver makes exports rarer, never more at once.
type pusher struct {
	telemetry *Telemetry
	resources *resources
	config    *otlp.Config
	// Closing stopping ends the exports after the one under way, and abort cuts that one short.
	stopping, stopped chan struct{}
	abort             context.CancelFunc
	// resumeAt is the batch with which the next export begins, so that none is always the one left out.
	resumeAt int
}

func startPusher(t *Telemetry, resources *resources, config *otlp.Config) *pusher {
	ctx, abort := context.WithCancel(context.Background())
	p := &pusher{telemetry: t, resources: resources, config: config, stopping: make(chan struct{}), stopped: make(chan struct{}), abort: abort}
	go func() {
		defer close(p.stopped)
		for ticks := time.Tick(config.Interval); ; {
			select {
			case <-ticks:
			case <-t.stream.exportEarly:
			case <-p.stopping:
				return
			}
			_ = p.ForceFlush(ctx) // counted and logged
		}
	}()
	return p
}

// Shutdown exports a last time. It first lets an export that is under way finish, since cut short
// that might arrive and yet be sent again.
func (p *pusher) Shutdown(ctx context.Context) error {
	defer p.abort()
	defer context.AfterFunc(ctx, p.abort)()
	close(p.stopping)
	<-p.stopped
	return errors.Join(p.ForceFlush(ctx), p.config.Metrics.Shutdown(ctx))
}

// ForceFlush exports every subject once. What the receiver refuses is dropped and counted. At any
// other failure it gives up, and leaves the rest to the next export.
func (p *pusher) ForceFlush(ctx context.Context) (failure error) {
	t := p.telemetry
	t.exporting.Lock()
	defer t.exporting.Unlock()
	ctx, cancel := context.WithTimeout(ctx, p.config.Timeout)
	defer cancel()
	ended := t.stream.begin()
	batches := slices.Collect(slices.Chunk(t.subjects(t.source.Loops(), ended), subjectsPerRequest))
	first := p.resumeAt % len(batches)
	batches, p.resumeAt = slices.Concat(batches[first:], batches[:first]), 0

	for n := 0; n < len(batches); n++ {
		batch := batches[n]
		metrics, sent := p.encode(batch)
		err := p.config.Metrics.SendMetrics(ctx, metrics)
		t.health.exported(otlp.Metrics, err)
		failure = cmp.Or(failure, err)
		if refusal, ok := errors.AsType[*otlp.Refusal](err); ok {
			t.health.drop(droppedPoints, refusal.Items)
			withSelf := len(batch) > 1 && batch[len(batch)-1].snapshot == nil
			if withSelf && refusal.Items == metrics.DataPointCount() {
				// Its own metrics are read anew and go alone, so that loopscope can tell of the loss.
				batch, batches = batch[:len(batch)-1], append(batches, batch[len(batch)-1:])
			}
		} else if err != nil {
			t.stream.postpone(slices.Concat(batches[n:]...))
			p.resumeAt = first + max(n, 1)
			break
		}
		for i, subject := range batch {
			t.stream.settle(subject, sent[i])
		}
	}
	return failure
}

func (p *pusher) encode(batch []subject) (_ pmetric.Metrics, sent []delivered) {
	t, request := p.telemetry, newRequest(p.telemetry.stream)
	var process *instrument.Snapshot
	var r reading
	for _, subject := range batch {
		switch s := subject.snapshot; {
		case s == nil:
			request.resource(p.resources.of(&p.resources.self))
		case process == nil || compareProcesses(process, s) != 0:
			process = s
			request.resource(p.resources.of(&s.Identity))
		}
		r = t.read(subject, r.points)
		sent = append(sent, t.stream.undelivered(subject, &r))
		request.add(&r)
	}
	return request.data, sent
}
