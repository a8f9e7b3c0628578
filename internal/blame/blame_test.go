package blame

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// fault builds a profile as time passes.
type fault struct {
	Profile
	length time.Duration
}

// spend adds a sample after some milliseconds. Of its frames, innermost first, those with a colon
// are the user's, at the line that follows it. Those with a slash are a package's.
func (f *fault) spend(ms int, cause instrument.Cause, frames string) {
	s := Sample{Activity: Activity{Cause: cause}}
	for name := range strings.FieldsSeq(frames) {
		frame := instrument.Frame{Function: name}
		if function, line, ok := strings.Cut(name, ":"); ok {
			frame = instrument.Frame{Function: function, File: "/app.js", Line: int(line[0] - '0'), User: true}
		}
		if library, _, ok := strings.Cut(name, "/"); ok {
			frame.Package = library
		}
		s.Stack = append(s.Stack, frame)
	}
	f.length += time.Duration(ms) * time.Millisecond
	f.Add(s, time.Unix(0, 0).Add(f.length))
}

func (f *fault) explain(cause instrument.Cause) *instrument.Event {
	e := &instrument.Event{Cause: cause, DurationMS: instrument.Ms(f.length)}
	f.Explain(e)
	return e
}

func expect(t *testing.T, e *instrument.Event, culprit string) {
	t.Helper()
	if got := fmt.Sprint(e.Culprit()); got != culprit {
		t.Errorf("blames %s, want %s", got, culprit)
	}
}

func TestRecursionOutweighsASteadyStack(t *testing.T) {
	var f fault
	for range 28 {
		f.spend(10, "cpu", "flat:1 main:9")
	}
	for depth := range 20 { // fewer samples, since they are further apart by now
		f.spend(61, "cpu", strings.Repeat("descend:2 ", depth+1)+"main:9")
	}
	expect(t, f.explain("cpu"), "descend at app.js:2")
}

func TestTheBusiestLineOfTheBusiestFunctionIsBlamed(t *testing.T) {
	var f fault
	for _, stack := range []string{"small:1", "small:1", "a large:1", "b large:2", "c large:2"} {
		f.spend(10, "cpu", stack)
	}
	e := f.explain("cpu")
	if expect(t, e, "large at app.js:2"); e.Samples[0].Count != 2 {
		t.Errorf("the samples are %v", e.Samples)
	}
}

func TestACauseGoesWithItsOwnStack(t *testing.T) {
	var f fault
	for range 10 {
		f.spend(10, "lock", "Lock update:1")
	}
	f.length += time.Second
	if e := f.explain("sleep"); e.Stack != nil || e.StackNote == "" || len(e.Samples) != 1 {
		t.Errorf("with no sample of the sleep: %s", e.Verdict())
	}
	expect(t, f.explain("paging"), "update at app.js:1")
	f.spend(10, "sleep", "Sleep retry:2")
	expect(t, f.explain("sleep"), "retry at app.js:2")

	// Short writes that no sample met can only have been made by the code that all samples met.
	var writer fault
	for range 10 {
		writer.spend(10, "cpu", "log:3")
	}
	expect(t, writer.explain("io"), "log at app.js:3")
}

func TestOneOfManyHelpersIsNotBlamed(t *testing.T) {
	var called, alone fault
	for i := range 20 {
		called.spend(10, "cpu", fmt.Sprint("job", i, ":1 report:2"))
		alone.spend(10, "sleep", fmt.Sprint("job", i, ":1"))
	}
	expect(t, called.explain("cpu"), "report at app.js:2")
	if e := alone.explain("sleep"); !e.Overload {
		t.Error(e.Verdict())
	}
}

func TestManyCallbacksNeedMostTimeInCallbacksOfTheirOwn(t *testing.T) {
	// A dot is 100 ms in which no look is taken.
	for callbacks, want := range map[string]bool{"abcdefgh": true, "abc": false, "aaaaabbb": false, "aaaaaabcde": false, "abcdefghijkl.l.l": false} {
		var f fault
		for _, callback := range callbacks {
			if callback == '.' {
				f.length += 100 * time.Millisecond
				continue
			}
			f.spend(10, "cpu", "handle:1")
			f.Running(uint64(callback), time.Unix(0, 0).Add(f.length))
		}
		if got := f.explain("cpu").ManyCallbacks; got != want {
			t.Errorf("%s: many callbacks is %v", callbacks, got)
		}
	}
}

func TestOverloadIsWorkThatIsTrulySpread(t *testing.T) {
	for functions, want := range map[int]string{1: "handle0 at app.js:1", 3: "<nil>"} {
		var f fault
		for i := range 30 {
			f.spend(10, "cpu", fmt.Sprint("leaf", i%7, " handle", i%functions, ":1"))
			f.Running(uint64(i), time.Unix(0, 0).Add(f.length))
		}
		e := f.explain("cpu")
		if expect(t, e, want); e.ManyCallbacks != (functions == 1) || e.Overload == e.ManyCallbacks {
			t.Error(e.Verdict())
		}
	}
}

func TestLibraryIsTheOneWithMostOfTheLinesTime(t *testing.T) {
	var f fault
	for i := range 10 {
		f.spend(10, "cpu", []string{"hash:1", fmt.Sprint("bigint/f", i, " bcrypt/round hash:1")}[min(i%3, 1)])
	}
	if e := f.explain("cpu"); instrument.Library(e.Stack) != "bcrypt" {
		t.Error(e.Verdict())
	}
}

// However many stacks there are, each outer function keeps its share of the time.
func TestSamplesKeepEachFunctionsShare(t *testing.T) {
	for seed := range uint64(10) {
		var f fault
		random, want := rand.New(rand.NewPCG(seed, 7)), map[string]float64{}
		for range 500 {
			function := []string{"parse", "render", "render", "render"}[random.IntN(4)]
			stack := function + ":1" + strings.Repeat(" framework", int(seed)*10)
			for range random.IntN(20) {
				stack = fmt.Sprint("helper", random.IntN(3), " ", stack)
			}
			f.spend(10+random.IntN(50), "cpu", stack)
			want[function] += instrument.Ms(f.scale.total) - want["parse"] - want["render"]
		}
		got, frames := map[string]float64{}, 0
		for _, s := range f.explain("cpu").Samples {
			got[instrument.Suspect(append(s.Stack, instrument.Frame{User: true})).Function] += s.MS
			frames += len(s.Stack)
		}
		if !maps.Equal(got, want) || frames > mostFrames {
			t.Errorf("seed %d: %v in %d frames, want %v", seed, got, frames, want)
		}
	}
}

func TestSampleDoesNotAnswerForAGapBeforeIt(t *testing.T) {
	var f fault
	for i, ms := range []int{10, 10, 10, 10, 3000, 50, 50, 50} {
		f.spend(ms, "cpu", "render:1")
		f.Running(uint64(i/4), time.Unix(0, 0).Add(f.length))
	}
	if e := f.explain("cpu"); e.Overload || e.ManyCallbacks {
		t.Errorf("two callbacks: %s", e.Verdict())
	}
	if e := f.explain("sleep"); e.Stack != nil {
		t.Errorf("a sleep that nobody saw: %s", e.Verdict())
	}
}

func TestCulpritUnderManyCallersStaysTheCulprit(t *testing.T) {
	var f fault
	random := rand.New(rand.NewPCG(3, 4))
	for range 1000 {
		stack := "slowLeaf:1"
		for range 12 {
			stack += fmt.Sprint(" walk:", 2+random.IntN(2))
		}
		f.spend(10, "cpu", stack)
	}
	expect(t, f.explain("cpu"), "slowLeaf at app.js:1")
}

func TestFullProfileTakesANewCulprit(t *testing.T) {
	var f fault
	for i := range 2 * mostEntries {
		f.spend(1000, "cpu", fmt.Sprint("leaf", i, " walk:1"))
	}
	for range 1000 {
		f.spend(1000, "cpu", "forever:2")
	}
	expect(t, f.explain("cpu"), "forever at app.js:2")
}

func TestProfileIsBoundedAndLosesNoCount(t *testing.T) {
	const samples = 3000
	explain := func(seed uint64) *instrument.Event {
		var f fault
		random := rand.New(rand.NewPCG(seed, 6))
		for i := range samples {
			f.spend(10, "cpu", fmt.Sprint("leaf", random.IntN(1+i%3*1000), []string{" warm:1", " hot:1", " hot:1"}[i%3]))
		}
		if len(f.entries) > mostEntries {
			t.Errorf("%d entries", len(f.entries))
		}
		return f.explain("cpu")
	}
	for seed := range uint64(3) {
		e, total := explain(seed), 0
		for _, s := range e.Samples {
			total += s.Count
		}
		if expect(t, e, "hot at app.js:1"); total != samples || len(e.Samples) > mostStacks+1 {
			t.Errorf("%d samples in %d stacks", total, len(e.Samples))
		}
		if !reflect.DeepEqual(e, explain(seed)) {
			t.Error("the same samples gave another diagnosis")
		}
	}
}
