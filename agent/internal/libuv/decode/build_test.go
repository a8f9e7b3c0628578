package decode

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/loopscope/loopscope/agent/internal/libuv/code"
	"github.com/loopscope/loopscope/agent/internal/unwind/object"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

func open(t *testing.T, path string) *object.File {
	t.Helper()
	source, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	file, err := object.Parse(source)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// The analysis uses none of these names, so they are a check on it.
var landmarkNames = map[string]instrument.Phase{
	"uv__run_timers": instrument.Timers, "uv__run_pending": instrument.Pending, "uv__io_cb": instrument.Pending,
	"uv__run_idle": instrument.Idle, "uv__run_prepare": instrument.Prepare, "uv__io_poll": instrument.Poll,
	"uv__run_check": instrument.Check, "uv__stream_destroy": instrument.Closing, "uv__udp_finish_close": instrument.Closing,
	"uv__hrtime": instrument.NoPhase, "uv__metrics_update_idle_time": instrument.NoPhase, "uv__backend_timeout": instrument.NoPhase,
}

func TestAnalysisAgreesWithSymbols(t *testing.T) {
	for tool, arch := range map[string]string{"libuv": runtime.GOARCH, "libuv-arm64": "arm64"} {
		t.Run(tool, func(t *testing.T) {
			file := open(t, rig.Tool(t, tool+"/lib/libuv.so.1"))
			b := Analyze(file, arch)
			if b.RunError != nil || b.PoolError != nil || !b.QueueVisible() {
				t.Fatalf("%+v", b)
			}
			source := &text{file: file, arch: arch, decoded: map[uint64]code.Function{}}
			run, _ := source.named("uv_run")
			var seen phaseSet
			for _, in := range run {
				seen |= only(b.PhaseAt(in.Next))
				if callee := source.at(in.Target); callee != nil {
					symbol, _ := file.SymbolAt(callee[0].Address)
					if want, known := landmarkNames[symbol.Name]; known && b.PhaseAt(in.Next) != want {
						t.Errorf("the call of %s at %#x is in %q", symbol.Name, in.Address, b.PhaseAt(in.Next))
					}
				}
			}
			if seen != ^phaseSet(0) {
				t.Errorf("only the phases %08b have calls", seen)
			}
			if worker, _ := file.SymbolAt(b.pool.begin); worker.Name != "worker" || b.pool.finish <= b.pool.begin {
				t.Errorf("jobs begin in %q: %+v", worker.Name, b.pool)
			}
		})
	}
}

func TestStrippingChangesNothing(t *testing.T) {
	library, stripped := rig.Tool(t, "libuv/lib/libuv.so.1"), filepath.Join(t.TempDir(), "libuv.so")
	if output, err := exec.Command("strip", "-o", stripped, library).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	whole, bare := Analyze(open(t, library), runtime.GOARCH), Analyze(open(t, stripped), runtime.GOARCH)
	if !reflect.DeepEqual(whole, bare) {
		t.Errorf("with symbols %+v %+v, without %+v %+v", whole.run, whole.pool, bare.run, bare.pool)
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	b := Analyze(open(t, "/bin/sh"), runtime.GOARCH)
	if b.RunError == nil || b.PoolError == nil || b.QueueVisible() || b.PhaseAt(1) != instrument.NoPhase {
		t.Errorf("%+v", b)
	}
}

// FuzzAnalyze overwrites a part of uv_run or the worker. The file is the target's, and so untrusted.
func FuzzAnalyze(f *testing.F) {
	image, err := os.ReadFile(rig.Tool(f, "libuv/lib/libuv.so.1"))
	if err != nil {
		f.Fatal(err)
	}
	file, err := object.Parse(object.InMemory(image))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(true, uint16(140), []byte{0xeb, 0xfe})
	f.Add(true, uint16(0), []byte{0xc3})
	f.Add(false, uint16(163), []byte{0x90, 0x90, 0x90})
	f.Fuzz(func(t *testing.T, inRun bool, at uint16, patch []byte) {
		symbol, _ := file.Lookup(map[bool]string{true: "uv_run", false: "worker"}[inRun])
		patched := slices.Clone(image)
		copy(patched[symbol.Offset:][uint64(at)%symbol.Size:symbol.Size], patch)
		mangled, err := object.Parse(object.InMemory(patched))
		if err != nil {
			t.Fatal(err)
		}
		if b := Analyze(mangled, runtime.GOARCH); (b.run == nil) == (b.RunError == nil) || b.pool == nil && b.PoolError == nil {
			t.Errorf("neither a result nor a reason: %+v", b)
		}
	})
}
