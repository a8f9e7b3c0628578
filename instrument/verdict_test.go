package instrument

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"
)

func blockedRead() Event {
	return Event{
		Type: Stall, ID: "e1", State: Ongoing, DurationMS: 340.2, Start: time.Unix(1000, 0).UTC(),
		Identity: Identity{Loop: "l1", PID: 4312, TID: 4312, Service: "api", Runtime: RuntimeNode},
		Phase:    Timers, Cause: CauseIO, Syscall: "read", Target: "/mnt/nfs/settings.json",
		Stack: []Frame{{Function: "readFileSync", File: "node:fs"}, {Function: "loadSettings", File: "/app/config.js", Line: 41, User: true}},
	}
}

func TestVerdict(t *testing.T) {
	for want, change := range map[string]func(*Event){
		"api (node 4312) has been stalled for 340 ms in its timers phase, blocked in read(/mnt/nfs/settings.json), called from loadSettings at config.js:41": func(*Event) {},
		"api (node 4312, worker 7) was stalled for 340 ms, running on the CPU in loadSettings at config.js:41": func(e *Event) {
			e.State, e.Thread, e.Phase, e.Cause = Ended, "worker 7", NoPhase, CauseCPU
		},
		"api (node 4312) has been stalled for at least 2.5 s in its timers phase, throttled by its cgroup's CPU quota, while running loadSettings at config.js:41": func(e *Event) {
			e.BeganBeforeAttach, e.DurationMS, e.Cause = true, 2500, CauseThrottled
		},
		"api (node 4312) has been stalled for 340 ms, ready to run but given no CPU, and for 150 ms held by loadSettings at config.js:41": func(e *Event) {
			e.Phase, e.Cause, e.Breakdown = NoPhase, CausePreempted, map[Cause]float64{CausePreempted: 190, CauseCPU: 150}
		},
		"api (node 4312) has been stalled for 340 ms in its timers phase, by overload: many short callbacks and no one culprit": func(e *Event) {
			e.Overload = true
		},
		"api (node 4312) has been stalled for 340 ms, running on the CPU in bcryptjs, called from loadSettings at config.js:41": func(e *Event) {
			e.Phase, e.Cause, e.Stack[0].Package = NoPhase, CauseCPU, "bcryptjs"
		},
		"api (node 4312) has been stalled for 340 ms, running on the CPU in bcryptjs (hash at bcryptjs/index.js:832)": func(e *Event) {
			e.Phase, e.Cause = NoPhase, CauseCPU
			e.Stack = []Frame{{Function: "hash", File: "/app/node_modules/bcryptjs/index.js", Line: 832, Package: "bcryptjs", User: true}}
		},
		"api (node 4312) has been stalled for 340 ms, running on the CPU in now at clock.h:7, inlined in loadSettings at config.js:41": func(e *Event) {
			e.Phase, e.Cause, e.Stack[0] = NoPhase, CauseCPU, Frame{Function: "now", File: "clock.h", Line: 7, User: true, Inlined: true}
		},
		"api (node 4312) has been stalled for 340 ms, loading modules, called from loadSettings at config.js:41": func(e *Event) {
			e.Phase, e.Doing = NoPhase, LoadingModules
		},
		"api (node 4312) has been stalled for 340 ms, running on the CPU in loadSettings at orders/[id]/route.ts:41, over many short callbacks": func(e *Event) {
			e.Phase, e.Cause, e.ManyCallbacks, e.Stack[1].File = NoPhase, CauseCPU, true, "/srv/app/orders/[id]/route.ts"
		},
	} {
		e := blockedRead()
		if change(&e); e.Verdict() != want {
			t.Errorf("got  %s\nwant %s", e.Verdict(), want)
		}
	}
}

func TestFingerprintGoesByCauseAndCulprit(t *testing.T) {
	fingerprint := func(change func(*Event)) string {
		e := blockedRead()
		change(&e)
		e.Seal(time.Now())
		return e.Fingerprint
	}
	base := fingerprint(func(*Event) {})
	if fingerprint(func(e *Event) {
		e.PID, e.DurationMS, e.Target, e.Stack[1].Line, e.Stack[1].StartLine = 1, 9, "/other", 42, 40
	}) != base {
		t.Error("the same problem has two fingerprints")
	}
	if fingerprint(func(e *Event) { e.Cause = CauseCPU }) == base || fingerprint(func(e *Event) { e.Stack[1].Function = "f" }) == base {
		t.Error("two problems share a fingerprint")
	}
	if fingerprint(func(e *Event) { e.Stack[1].CodeID = "a" }) == fingerprint(func(e *Event) { e.Stack[1].CodeID = "b" }) {
		t.Error("two nameless functions share a fingerprint")
	}
}

func TestEventSurvivesJSON(t *testing.T) {
	sent := blockedRead()
	sent.Seal(time.Unix(1001, 0).UTC())
	text, err := json.Marshal(sent)
	if err != nil {
		t.Fatal(err)
	}
	var read Event
	if err := json.Unmarshal(text, &read); err != nil || !reflect.DeepEqual(read, sent) {
		t.Errorf("read %+v (%v) from %s", read, err, text)
	}
	if !strings.Contains(string(text), `"phase":"timers"`) || strings.Contains(string(text), "threads") {
		t.Errorf("the phase is not by name, or what was not measured is there: %s", text)
	}
}

func TestSharedPollerClaimsNoUtilization(t *testing.T) {
	s := Snapshot{SharedPoller: true, Iterations: 3}
	if text, _ := json.Marshal(s.Summary()); strings.Contains(string(text), "utilization") || strings.Contains(string(text), "lag") {
		t.Errorf("%s", text)
	}
}

func FuzzPrintable(f *testing.F) {
	f.Add("api\x1b]0;title\a\r\n\u202e\x9b日本語")
	f.Fuzz(func(t *testing.T, text string) {
		shown := Printable(text)
		if strings.ContainsFunc(shown, func(r rune) bool { return !unicode.IsGraphic(r) }) || Printable(shown) != shown {
			t.Errorf("%q became %q", text, shown)
		}
	})
}
