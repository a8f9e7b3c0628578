package meter

import (
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/budget"
)

func TestIsUser(t *testing.T) {
	for _, c := range []struct {
		function, file string
		want           bool
	}{
		{"main.handle", "/app/main.go", true},
		{"example.com/shop/cart.(*Cart).Total", "/app/cart/cart.go", true},
		{"github.com/loopscope/loopscope/cmd/loopscope/internal/demo.backOff", "/src/demo/faults.go", true},
		{loopPackage + ".(*Loop).run", "/src/loop/run.go", false},
		{loopPackage + "/internal/sys.Recv", "/src/loop/internal/sys/io.go", false},
		{"example.com/yaml.Unmarshal", "/go/pkg/mod/example.com/yaml@v1.0.0/yaml.go", false},
		{"example.com/yaml.Unmarshal", "/app/vendor/example.com/yaml/yaml.go", false},
		{"encoding/json.Unmarshal", "/go/src/encoding/json/decode.go", false},
		{"time.Sleep", "/go/src/runtime/time.go", false},
	} {
		if got := isUser(c.function, c.file); got != c.want {
			t.Errorf("%s in %s: got %v", c.function, c.file, got)
		}
	}
}

func TestClassify(t *testing.T) {
	for stack, want := range map[string]state{
		"main.hash exec.(*Cmd).Run":                                           {blocked: instrument.CausePreempted},
		"runtime.gopark runtime.gcParkAssist runtime.mallocgc main.grow":      {instrument.CauseGC, instrument.CauseGC},
		"runtime.gopark poll.runtime_pollWait net.(*conn).Read main.query":    {blocked: instrument.CauseIO},
		"runtime.selectgo http.(*persistConn).roundTrip main.fetch":           {blocked: instrument.CauseIO},
		"syscall.Syscall6 os.(*Process).Wait exec.(*Cmd).Run main.convert":    {blocked: instrument.CauseChild},
		"runtime.semacquire1 sync.runtime_SemacquireMutex main.update":        {blocked: instrument.CauseLock},
		"syscall.Syscall syscall.Flock main.lockFile":                         {blocked: instrument.CauseLock},
		"runtime.cgocall sqlite3._Cfunc_step sqlite3.(*Rows).Next main.query": {},
	} {
		var frames []instrument.Frame
		for name := range strings.FieldsSeq(stack) {
			frames = append(frames, instrument.Frame{Function: name, User: strings.HasPrefix(name, "main.")})
		}
		if got := classify(frames); got != want {
			t.Errorf("%s: got %v, want %v", stack, got, want)
		}
	}
}

func TestStacksAreRefusedOnceTheBudgetIsSpent(t *testing.T) {
	defer func() { stackBudget.Budget = budget.Budget{} }()
	stackBudget.Spend(stackBurst*stackShare - time.Millisecond)
	if note := captureStack("none", false).note; !strings.Contains(note, "budget") {
		t.Errorf("a further stack: %s", note)
	}
	if note := captureStack("none", true).note; strings.Contains(note, "budget") {
		t.Errorf("a first stack: %s", note)
	}
}

func FuzzFindStack(f *testing.F) {
	f.Add("goroutine profile: total 1\n1 @ 0x47e1ce 0x482a45\n# labels: {\"loop\":\"id\"}\n#\t0x47e1cd\tmain.f+0x1\t/f.go:1\n")
	f.Add("1 @ \n# labels: {\"loop\":\"id\"}")
	f.Fuzz(func(t *testing.T, profile string) {
		if c := findStack(profile, "id"); len(c.frames) == 0 && c.note == "" {
			t.Error("neither a stack nor a note")
		}
	})
}
