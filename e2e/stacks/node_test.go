package stacks

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

const (
	cpu, gc, io        = instrument.CauseCPU, instrument.CauseGC, instrument.CauseIO
	lock, sleep, child = instrument.CauseLock, instrument.CauseSleep, instrument.CauseChild
)

func admitNode(t *testing.T, node string) *patient {
	t.Helper()
	return admit(t, source("stalls.cjs"), node, "--expose-gc", source("stalls.cjs"))
}

func TestNodeStalls(t *testing.T) {
	for _, version := range []string{"node20", "node22", "node24", "node26"} {
		t.Run(version, func(t *testing.T) {
			p := admitNode(t, rig.Tool(t, version+"/bin/node"))
			p.diagnose(t,
				diagnosis{function: "checkSlug", cause: cpu},
				diagnosis{function: "exportOrders", cause: cpu},
				diagnosis{function: "deriveKey", cause: cpu},
				diagnosis{function: "simulate", cause: cpu},
				diagnosis{function: "pollCache", cause: cpu},
				diagnosis{function: "transcode", cause: cpu},
				diagnosis{function: "convertImage", cause: child},
				diagnosis{function: "readConfig", cause: io, syscall: "read", target: "/slow"},
				diagnosis{function: "takeLock", cause: lock, syscall: "futex"},
				diagnosis{function: "tidyUp", cause: gc},
			)
			e := p.stall(t, "worker", length)
			if p.check(t, e, diagnosis{function: "simulate", cause: cpu}); e.TID == e.PID {
				t.Error("a worker's stall is put down to the main thread")
			}
			p.expectManyCallbacks(t, "smallJob", "manyTimers", "manySockets")
			p.expectQuietEnd(t, "exitSlowly 400")
		})
	}
}

func TestMoreNodeStalls(t *testing.T) {
	p := admitNode(t, "node")
	p.diagnose(t,
		diagnosis{function: "archive", cause: cpu},
		diagnosis{function: "rankOrders", cause: cpu},
		diagnosis{function: "drainQueue", cause: cpu},
		diagnosis{function: "askGit", cause: child},
		diagnosis{function: "openConfig", cause: io, syscall: "openat", target: "/slow"},
		diagnosis{function: "appendLog", cause: io, syscall: "write", target: "/slow"},
	)
	e := p.stall(t, "flatten", length)
	if p.check(t, e, diagnosis{function: "flatten", cause: cpu}); !e.StackCut || e.StackNote == "" {
		t.Errorf("a stack of 2,000 frames shows %d and does not say that it is cut", len(e.Stack))
	}
	if e := p.stall(t, "dependency", length); !strings.HasSuffix(e.Summary, "(sweep at cron.js:2)") {
		t.Errorf("%q, want the package's line where the user has none", e.Summary)
	}
	if all, _ := json.Marshal(p.Report()); strings.Contains(string(all)+p.Output(), "hunter2") {
		t.Error("the program's data is in the report")
	}
}

func TestFirstStallJustOverTheThreshold(t *testing.T) {
	p := admitNode(t, rig.Tool(t, "node24/bin/node"))
	p.check(t, p.stall(t, "simulate", 120), diagnosis{function: "simulate", cause: cpu})
}

func TestLikeStallsShareAFingerprint(t *testing.T) {
	p := admitNode(t, "node")
	first, again, other := p.stall(t, "deriveKey", 150), p.stall(t, "deriveKey", length), p.stall(t, "simulate", 150)
	if first.Fingerprint != again.Fingerprint || first.Fingerprint == other.Fingerprint {
		t.Errorf("%s and %s for one culprit, %s for another", first.Fingerprint, again.Fingerprint, other.Fingerprint)
	}
}

// Node compiles this file as it loads it, to other lines, and keeps the map in memory.
func TestTypeScriptLine(t *testing.T) {
	file := t.TempDir() + "/cart.ts"
	if err := os.WriteFile(file, []byte(`interface Cart {
			items: number;
		}
		enum Currency { Euro, Pound, Yen }
		function price(cart: Cart): void {
			Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); // culprit price
		}
		setTimeout(price, 50, { items: 1 });`), 0o644); err != nil {
		t.Fatal(err)
	}
	l := rig.StartLoopscope(t, nil, "run", "--", rig.Tool(t, "node24/bin/node"), "--experimental-transform-types", file)
	want := culprit(t, file, "price").String()
	l.AwaitEvent(want, func(e instrument.Event) bool { return strings.HasSuffix(e.Summary, want) })
}

func TestHungBeforeAttach(t *testing.T) {
	for _, want := range []diagnosis{
		{function: "simulate", cause: cpu}, {function: "takeLock", cause: lock}, {function: "convertImage", cause: child},
	} {
		t.Run(want.function, func(t *testing.T) {
			program := rig.Start(t, rig.Command(rig.Tool(t, "node22/bin/node"), source("stalls.cjs")))
			program.Await("ready")
			program.Send(want.function + " 100000")
			program.Await("holding")
			p := &patient{Loopscope: rig.StartLoopscope(t, nil, "watch", "--pid", strconv.Itoa(program.PID())), source: source("stalls.cjs")}
			e := p.AwaitEvent("its culprit", func(e instrument.Event) bool { return e.Cause == want.cause && e.Culprit() != nil })
			if p.check(t, e, want); !e.BeganBeforeAttach {
				t.Errorf("%q does not say that it began earlier", e.Summary)
			}
		})
	}
}
