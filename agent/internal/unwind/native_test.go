package unwind_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/agent/internal/runtimes"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/agent/internal/unwind/object"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/filename"
	"github.com/loopscope/loopscope/internal/rig"
)

var nativeSource, _ = filepath.Abs("testdata/spin.cc")

func run(t *testing.T, command ...string) {
	t.Helper()
	if output, err := rig.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", command, err, output)
	}
}

func isMain(m *unwind.Module) bool { return m.Main }

func TestNativeFrames(t *testing.T) {
	for name, flags := range map[string][]string{
		"no frame pointers": {"-fomit-frame-pointer"},
		"frame pointers":    {"-fno-omit-frame-pointer"},
		"static":            {"-static"},
		"compressed DWARF4": {"-gdwarf-4", "-gz"},
	} {
		t.Run(name, func(t *testing.T) {
			program := rig.Compile(t, nativeSource, flags...)
			for way, functions := range map[string][]string{
				"run":    {"tally", "shop::Index::rebuild"},
				"clock":  {"watch_clock"},
				"signal": {"wait_for_input", "on_signal"},
			} {
				t.Run(way, func(t *testing.T) {
					s := start(t, shared, program, way)
					s.expectOften(marked(t, nativeSource, functions...))
					s.until("main", func(s unwind.Sample) bool { return has(s, "main") })
				})
			}
		})
	}
}

func TestBlockedThread(t *testing.T) {
	program := rig.Compile(t, nativeSource, "-fno-omit-frame-pointer")
	for name, u := range map[string]*unwind.Unwinder{"new kernel": shared, "old kernel": withoutIterator(t)} {
		t.Run(name, func(t *testing.T) {
			s := start(t, u, program, "block")
			want := marked(t, nativeSource, "wait_for_input")
			sample := s.until("a read", func(s unwind.Sample) bool { return s.Blocked && begins(s, want) })
			if call := sample.Syscall; call == nil || call.Number != unix.SYS_READ || call.Args[0] != 0 || call.Args[2] != 300 {
				t.Errorf("got %+v, want read(0, _, 300)", call)
			}
			i := slices.IndexFunc(sample.Native, func(f unwind.NativeFrame) bool { return f.Symbol == "main" })
			module, symbol, _ := s.process.Lookup("main")
			if s.process.ModuleAt(module.Bias+symbol.Address) != module || s.process.ModuleAt(module.Bias+module.End()-1) != module {
				t.Error("the program's code or data is not found by its address")
			}
			if i < 0 || sample.Native[i].Module != module || sample.Native[i].Address-symbol.Address >= symbol.Size {
				t.Errorf("no return address into %+v in %+v", symbol, sample.Native)
			}
		})
	}
}

func TestCLibraryWithoutUnwindRules(t *testing.T) {
	source := write(t, t.TempDir()+"/musl.c", `#include <stdio.h>
		#include <unistd.h>
		__attribute__((noinline)) int read_order(void) {
			return getchar() + 1; // at read_order
		}
		int main(void) {
			dprintf(1, "thread %d\n", getpid());
			return read_order() + 1; // at main
		}`)
	for _, flag := range []string{"-fomit-frame-pointer", "-fno-omit-frame-pointer", "-static"} {
		program := t.TempDir() + "/musl"
		run(t, "musl-gcc", "-O2", "-g", flag, "-o", program, source)
		want := marked(t, source, "read_order", "main")
		start(t, shared, program).until("a read", func(s unwind.Sample) bool { return s.Blocked && begins(s, want) })
	}
}

func TestNamesOfSourceFiles(t *testing.T) {
	deep := strings.Repeat("/folder", 300) + "/orders.c"
	for name, want := range map[string]string{
		"https://alice:hunter2@example.com/src/orders.c?token=secret#top": "https://example.com/src/orders.c",
		deep: filename.Cut + deep[len(deep)-filename.MaxShown+len(filename.Cut):],
	} {
		source := write(t, t.TempDir()+"/named.c", `#include <stdio.h>
			#include <unistd.h>
			#line 7 "`+name+`"
			int main(void) { dprintf(1, "thread %d\n", getpid()); return getchar() + 1; }`)
		for _, version := range []string{"-gdwarf-4", "-gdwarf-5"} {
			start(t, shared, rig.Compile(t, source, version)).expect([]instrument.Frame{{Function: "main", File: want, Line: 7}})
		}
	}
}

func TestStoppedThread(t *testing.T) {
	s := start(t, shared, rig.Compile(t, nativeSource), "run")
	want := marked(t, nativeSource, "tally", "shop::Index::rebuild")
	s.expect(want)
	s.program.Signal(syscall.SIGSTOP)
	s.until("a stop", func(s unwind.Sample) bool { return s.Blocked && s.Syscall == nil && begins(s, want) })
}

func TestStrippedProgram(t *testing.T) {
	program := rig.Compile(t, nativeSource, "-Wl,--build-id=0xfeedc0de")
	run(t, "objcopy", "--only-keep-debug", program, program+".debug")
	run(t, "objcopy", "--strip-all", "--add-gnu-debuglink="+program+".debug", program)

	t.Run("with its debug file", func(t *testing.T) {
		start(t, withoutIterator(t), program, "run").expect(marked(t, nativeSource, "tally", "shop::Index::rebuild"))
	})
	t.Run("with another's", func(t *testing.T) {
		must(t, os.Rename(rig.Compile(t, nativeSource, "-O1"), program+".debug"))
		sample := start(t, withoutIterator(t), program, "run").until("its own code", func(s unwind.Sample) bool {
			return s.Complete && len(s.Native) == 6 && s.Frames[0].Module == program
		})
		for _, f := range sample.Frames[:3] {
			if !regexp.MustCompile(`^spin\+0x[0-9a-f]+$`).MatchString(f.Function) || f.BuildID != "feedc0de" || f.File != "" {
				t.Errorf("got %#v, want a file, an offset and a build id", f)
			}
		}
	})
}

func TestProgramThatIsNotWhereItWas(t *testing.T) {
	want := marked(t, nativeSource, "tally", "shop::Index::rebuild")
	t.Run("replaced", func(t *testing.T) {
		program := rig.Compile(t, nativeSource)
		s := start(t, withoutIterator(t), program, "run")
		must(t, os.Rename(write(t, program+".new", "not a program"), program))
		s.expect(want)
	})
	t.Run("in another mount namespace", func(t *testing.T) {
		start(t, withoutIterator(t), "unshare", "--mount", "sh", "-c",
			`mount -t tmpfs none "$1" && cp "$0" "$1/only here" && exec "$1/only here" run`, rig.Compile(t, nativeSource), t.TempDir()).expect(want)
	})
	t.Run("executed later", func(t *testing.T) {
		s := start(t, shared, "sh", "-c", `echo thread $$; read go; exec "$0" run`, rig.Compile(t, nativeSource))
		s.until("the shell", func(s unwind.Sample) bool { return s.Blocked && s.Complete })
		s.program.Send("go")
		s.expect(want)
	})
}

func TestGoFrames(t *testing.T) {
	const source = "testdata/gospin/main.go"
	program := t.TempDir() + "/gospin"
	run(t, "go", "build", "-ldflags=-s -w", "-o", program, source)
	want := marked(t, source, "main.crunch", "main.main")
	start(t, shared, program).until("main.step", func(s unwind.Sample) bool {
		if s.Frames[0].Function != "main.step" {
			return false
		}
		s.Frames = s.Frames[1:]
		return begins(s, want)
	})
}

func TestProcessesShareTablesAndLeaveNothingOpen(t *testing.T) {
	program := rig.Compile(t, nativeSource)
	run(t, "cp", program, program+"-copy")
	subjects := []*subject{start(t, shared, program, "run"), start(t, shared, program+"-copy", "run")}
	descriptors := func() map[string]bool {
		open := map[string]bool{}
		names, _ := filepath.Glob("/proc/self/fd/*")
		for _, name := range names {
			if target, err := os.Readlink(name); err == nil {
				open[name+" "+target] = true
			}
		}
		return open
	}
	before := descriptors()

	u := runtimes.NewUnwinder()
	var modules []*unwind.Module
	var sites []*object.Site
	for _, s := range subjects {
		s = attach(t, u, s.program, s.tid, s.tid)
		modules = append(modules, s.expect(marked(t, nativeSource, "tally")).Native[0].Module)
		symbol, _ := modules[len(modules)-1].Lookup("main")
		sites = append(sites, modules[len(modules)-1].Site(symbol.Address))
		must(t, errors.Join(s.Close(), s.process.Close()))
		if _, err := s.Sample(); !errors.Is(err, os.ErrClosed) {
			t.Errorf("a closed thread gave %v", err)
		}
	}
	if sites[0] != sites[1] || sites[0].Symbol != "main" || modules[0].Path == modules[1].Path {
		t.Errorf("%s and %s do not share their tables", modules[0].Path, modules[1].Path)
	}
	for open := range descriptors() {
		if strings.Contains(open, program) {
			t.Errorf("still open after its process was closed: %s", open)
		}
	}
	must(t, u.Close())
	for open := range descriptors() {
		if !before[open] {
			t.Errorf("still open: %s", open)
		}
	}
}

func TestLibraryIsLetGoOnceItsProcessHasClosedIt(t *testing.T) {
	t.Parallel()
	library := rig.Compile(t, nativeSource, "-shared", "-fPIC")
	s := start(t, shared, "python3", "-uc", `import _ctypes, os, sys
handle = _ctypes.dlopen(sys.argv[1])
print("thread", os.getpid())
input()
_ctypes.dlclose(handle)
input()`, library)
	modules := s.process.Modules(func(m *unwind.Module) bool { return m.Main || m.Path == library })
	if len(modules) != 2 {
		t.Fatalf("found %d modules, want the executable and the library", len(modules))
	}
	isOpen := func(m *unwind.Module) bool {
		_, err := m.ReadAt(make([]byte, 1), 0)
		return !errors.Is(err, os.ErrClosed)
	}
	s.program.Send("close")
	for deadline := time.Now().Add(rig.Patience); isOpen(modules[1]); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the library is still open")
		}
	}
	if !isOpen(modules[0]) {
		t.Error("the executable was closed too")
	}
}

func TestThreadThatHasGone(t *testing.T) {
	s := start(t, shared, rig.Compile(t, nativeSource), "run")
	s.expect(marked(t, nativeSource, "tally"))
	s.program.Stop()
	if sample, err := s.Sample(); err == nil {
		t.Errorf("got %v, want an error", sample.Frames)
	}
}

func TestStallThatEndsWhileTablesLoad(t *testing.T) {
	s := start(t, shared, rig.Compile(t, nativeSource), "run")
	want := marked(t, nativeSource, "tally")
	s.expect(want)
	rig.Eventually(t, "a sample", func() bool {
		fresh, asked := attach(t, shared, s.program, s.tid, s.tid), 0
		sample, err := fresh.SampleIf(func() bool { asked++; return asked == 1 })
		if _, again := fresh.SampleIf(func() bool { return false }); again == nil {
			t.Error("an unwanted sample was named")
		}
		return err == nil && asked == 2 && begins(sample, want)
	})
}

func TestEverythingAtOnce(t *testing.T) {
	u := runtimes.NewUnwinder()
	s := start(t, u, "node", script, "crunch")
	want := marked(t, script, "scramble")
	var all sync.WaitGroup
	var hits atomic.Int32
	for range 4 {
		all.Go(func() {
			thread := s.process.Thread(s.tid)
			defer thread.Close() //nolint:errcheck // only read
			for s.process.Warm(); len(s.process.Modules(isMain)) > 0; time.Sleep(time.Millisecond) {
				if sample, _ := thread.Sample(); begins(sample, want) {
					hits.Add(1)
				}
			}
		})
	}
	defer all.Wait()
	defer func() { must(t, errors.Join(u.Close(), s.process.Close())) }()
	rig.Eventually(t, "samples", func() bool { return hits.Load() >= 100 })
}
