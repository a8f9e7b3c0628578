package otelloop

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// maxLoops bounds the running loops in one export or scrape, and maxEnded those that have ended,
// which when watching stops is all of them.
const (
	maxLoops = 2000
	maxEnded = maxLoops
)

// subject is something that has metrics: a loop, a process's pool, or loopscope itself.
type subject struct {
	// key is the same from one export to the next.
	key string
	// snapshot is nil for loopscope itself.
	snapshot *instrument.Snapshot
	pool     bool
	// ended marks the last report of a loop.
	ended bool
}

// subjects lists the loops and pools to report, those of a process together, and then loopscope itself.
// A loop in both lists counts as ended. Of too many running loops the oldest stay, so that series
// do not come and go.
func (t *Telemetry) subjects(running, ended []*instrument.Snapshot) []subject {
	all := slices.Concat(running, ended)
	t.memory.pin(all)
	running, ended = all[:len(running):len(running)], all[len(running):]
	over := make(map[string]bool, len(ended))
	for _, s := range ended {
		over[s.Loop] = true
	}
	loops := slices.DeleteFunc(running, func(s *instrument.Snapshot) bool {
		return s.Quiet || hasExited(s) || over[s.Loop]
	})
	t.health.omitted.Store(int64(max(len(loops)-maxLoops, 0)))
	if len(loops) > maxLoops {
		slices.SortFunc(loops, func(a, b *instrument.Snapshot) int {
			return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Loop, b.Loop))
		})
		loops = loops[:maxLoops]
	}
	loops = append(loops, ended...)
	slices.SortFunc(loops, func(a, b *instrument.Snapshot) int {
		return cmp.Or(compareProcesses(a, b), a.Time.Compare(b.Time))
	})

	list := make([]subject, 0, 2*len(loops)+1)
	var withPool *instrument.Snapshot // the latest of its process, a running loop's if there is one
	for i, s := range loops {
		list = append(list, subject{key: s.Loop, snapshot: s, ended: over[s.Loop]})
		haveRunning := withPool != nil && !hasExited(withPool)
		if s.Pool != nil && (!haveRunning || !hasExited(s)) {
			withPool = s
		}
		lastOfProcess := i+1 == len(loops) || compareProcesses(s, loops[i+1]) != 0
		if withPool != nil && lastOfProcess {
			list = append(list, subject{key: processKey(&s.Identity), snapshot: withPool, pool: true})
			withPool = nil
		}
	}
	return append(list, subject{})
}

func hasExited(s *instrument.Snapshot) bool { return s.Liveness == instrument.LiveExited }

// compareProcesses orders loops by process, and processes that had one pid by age.
func compareProcesses(a, b *instrument.Snapshot) int {
	if a.PID != b.PID {
		return cmp.Compare(a.PID, b.PID)
	}
	return cmp.Or(cmp.Compare(a.Service, b.Service), a.ProcessStart.Compare(b.ProcessStart))
}

func processKey(id *instrument.Identity) string {
	return fmt.Sprint(id.PID, " ", id.ProcessStart.UnixNano(), " ", id.Service)
}

// read returns a subject's cumulative points, in buffer.
func (t *Telemetry) read(subject subject, buffer []dataPoint) reading {
	s, out := subject.snapshot, pointList{list: buffer[:0]}
	if s == nil {
		t.health.read(t.source, &out)
		return reading{time: time.Now(), points: out.list}
	}

	r, metrics := reading{time: s.Time}, loopMetrics
	out.start = s.Since
	if subject.pool {
		metrics, out.start = poolMetrics, t.poolStart(s)
	} else {
		r.attributes = loopAttributes(&s.Identity)
		r.exemplars, _ = t.exemplars.Peek(s.Loop)
	}
	for _, out.metric = range metrics {
		if !s.SharedPoller || subject.pool || out.metric.shared {
			out.metric.read(s, &out)
		}
	}
	r.points = out.list
	for i := range r.points {
		r.points[i].ended = hasExited(s) && r.points[i].metric.live
	}
	if !subject.pool {
		t.memory.hold(s.Loop, r.points)
	}
	return r
}

// poolStart returns the time from which a pool's totals add up. A pool outlives any one loop.
// An embedded one has always counted, and any other is counted only while it is watched.
func (t *Telemetry) poolStart(s *instrument.Snapshot) time.Time {
	alwaysCounted := s.Runtime == instrument.RuntimeEmbedded && !s.ProcessStart.IsZero()
	if alwaysCounted || s.ProcessStart.After(t.health.start) {
		return s.ProcessStart
	}
	return t.health.start
}
