// This file made history.db and answers.json beside it, with the code of commit 73b3f1c, the first
// release. They stand for files that users have, so they are never made anew. It was run so:
//
//	git archive --prefix=v1/ 73b3f1c | tar -x -C "$scratch"
//	mkdir "$scratch/v1/make" && cp make_test.go "$scratch/v1/make"
//	TZ=UTC go test -C "$scratch/v1/make"
//
// That release's server watches two made-up loops for 21 minutes of simulated time, from midnight
// of 1 January 2000. answers.json is what it then says of the file, after so many hours.
package make

import (
	"encoding/json"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/loopscope/loopscope/agent/history"
	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/instrument"
)

var (
	checkout = instrument.Identity{
		Loop: "checkout", PID: 4312, TID: 4312, Service: "checkout", Script: "server.js", Executable: "node",
		Runtime: "node", RuntimeVersion: "22.1.0", Container: "c0ffee", ContainerName: "app", Pod: "checkout-1", Namespace: "shop",
	}
	reports = instrument.Identity{Loop: "reports", PID: 77, TID: 78, Service: "reports", Thread: "main", Runtime: "embedded"}
)

// source has loops whose totals grow with the time since it began, and none if it never did.
type source struct {
	instrument.Feed
	began time.Time
}

func (*source) Drops() map[string]uint64 { return nil }

func (from *source) Loops() []*instrument.Snapshot {
	if from.began.IsZero() {
		return nil
	}
	age := time.Since(from.began)
	n := uint64(age / time.Second)
	s := &instrument.Snapshot{
		Identity: checkout, Since: from.began, Time: time.Now(), Liveness: instrument.LiveRunning,
		Busy: age / 4, Wait: age - age/4, Iterations: 7 * n, Events: 9 * n, PhaseShare: 1,
		Spent:   map[instrument.Cause]time.Duration{instrument.CauseCPU: age / 5, instrument.CauseIO: age / 20},
		Blocked: map[string]time.Duration{"read": age / 20},
		Poll:    instrument.PollStats{Zero: n, Finite: 2 * n, Infinite: 4 * n, ByEvent: 5 * n, ByTimeout: 2 * n, Reasons: map[string]uint64{"timer": n}},
		Pool:    &instrument.Pool{Threads: 4, Busy: 3, Queued: 2, DepthKnown: true, Jobs: map[instrument.JobKind]*instrument.JobStats{instrument.JobFS: {}}},
	}
	s.Phases[instrument.Timers] = new(instrument.PhaseStats)
	for range n {
		s.Stretches.Record(250 * time.Millisecond)
		s.Phases[instrument.Timers].Durations.Record(100 * time.Millisecond)
		s.Poll.Lateness.Record(time.Millisecond)
		s.Pool.Jobs[instrument.JobFS].Queued.Record(30 * time.Millisecond)
	}
	return []*instrument.Snapshot{s, {Identity: reports, Since: from.began, Time: s.Time, Liveness: instrument.LiveIdle, Wait: age}}
}

func events() []instrument.Event {
	stack := []instrument.Frame{
		{Function: "read", Module: "libc.so.6", BuildID: "0123abcd"}, {Function: "loadSettings", File: "/app/config.js", Line: 41, User: true},
	}
	stall := instrument.Event{
		Type: instrument.Stall, ID: "stall", DurationMS: 340, Identity: checkout, Phase: instrument.Timers, Cause: instrument.CauseIO,
		Breakdown: map[instrument.Cause]float64{instrument.CauseIO: 300, instrument.CauseCPU: 40}, Syscall: "read", Target: "/app/settings.json",
		Stack: stack, StackCut: true, StackNote: "the stack is too deep", Samples: []instrument.Sample{{Stack: stack, Count: 5}, {Stack: stack[1:], Count: 2}},
	}
	folded := stall
	folded.ID, folded.DurationMS, folded.Count, folded.TotalMS = "folded", 500, 12, 4000
	return []instrument.Event{
		stall, folded,
		{Type: instrument.Stall, ID: "overload", DurationMS: 150, Identity: checkout, Cause: instrument.CauseCPU, Overload: true, BeganBeforeAttach: true},
		{Type: instrument.Spin, ID: "spin", DurationMS: 2500, Identity: checkout, TurnsPerSecond: 400000},
		{Type: instrument.PoolStarved, ID: "starved", DurationMS: 900, Identity: checkout, Starvation: instrument.Starvation{
			Threads: 4, MaxQueued: 30, MaxWaitMS: 800, HeldBy: instrument.JobFS, Work: "read",
			Workers: []instrument.Worker{{TID: 4320, Job: instrument.JobFS, Syscall: "read", Target: "/mnt/slow", Stack: stack[:1]}},
		}},
		{
			Type: instrument.Stall, ID: "unended", DurationMS: 120, Identity: reports, Cause: instrument.CauseSleep, Handle: "timer", Callback: "main.buildReport",
			Flight: []instrument.Iteration{{Start: time.Now(), WaitMS: 3, PhasesMS: map[instrument.Phase]float64{instrument.Poll: 1.5}}},
		},
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func serve(path string, from *source, use func(*api.Server)) {
	store := must(history.Open(path, history.Limits{Age: 7 * 24 * time.Hour, Bytes: history.SmallestSize}))
	server := api.New(from, api.Options{NoToken: true, History: store})
	use(server)
	server.Close()
	must(0, store.Close())
}

func TestMake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := &source{began: time.Now()}
		serve("history.db", from, func(*api.Server) {
			for _, e := range events() {
				time.Sleep(210 * time.Second)
				e.State, e.Start = instrument.Ended, time.Now().Add(-e.Duration())
				if e.ID == "unended" {
					e.State = instrument.Ongoing
				}
				from.Publish(e)
			}
			time.Sleep(time.Second / 2)
		})

		copied, answers := t.TempDir()+"/history.db", []byte("[")
		must(0, os.WriteFile(copied, must(os.ReadFile("history.db")), 0o600))
		const series = "loops/checkout/series?points=4"
		for _, visit := range []struct {
			hours time.Duration
			paths []string
		}{
			{1, []string{
				"events/stall", "events/folded", "events/overload", "events/spin", "events/starved", "events/unended",
				"events", "events?type=spin", "problems", "problems?loop=reports", "loops?past=true", "loops/checkout", series,
			}},
			{8, []string{series}},              // from the bins of a minute
			{72, []string{series, "problems"}}, // from those of ten minutes, and the day's tallies
		} {
			time.Sleep(time.Until(from.began.Add(visit.hours * time.Hour)))
			serve(copied, new(source), func(server *api.Server) {
				for _, path := range visit.paths {
					w := httptest.NewRecorder()
					server.ServeHTTP(w, httptest.NewRequest("GET", "http://localhost/api/v1/"+path, nil))
					line := must(json.Marshal(map[string]any{"hours": visit.hours, "path": path, "response": json.RawMessage(w.Body.Bytes())}))
					answers = append(append(append(answers, '\n'), line...), ',')
				}
			})
		}
		must(0, os.WriteFile("answers.json", append(answers[:len(answers)-1], "\n]\n"...), 0o644))
	})
}
