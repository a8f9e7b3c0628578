package browser

import (
	"cmp"
	"context"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/dashboard"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

func TestDemo(t *testing.T) {
	p := open(t)
	_, url := serve(t, "listening on ", rig.Binary(t), "demo", "--listen", "127.0.0.1:0")
	p.Visit(url + "/#/problems?from=1h")
	p.See(".login", "Log in")
	p.Do(chromedp.KeyEvent("wrong" + kb.Enter))
	p.See(".login", "not accepted")
	p.Do(chromedp.KeyEvent(" " + token + " " + kb.Enter))
	p.See("h1", "Problems")
	p.See(".range [aria-current]", "1h")

	p.Click(`.faults [name="sleep"]`, "")
	p.See(".problems .what", "sleeping")
	p.Click(`.faults [name="sleep"]`, "")
	p.Click(`.faults [name="pool"]`, "")
	p.See(".problems .kind", "Pool starved")
	p.Click(`.faults [name="pool"]`, "")

	p.Click("nav a", "Loops")
	p.Click(".loops .name a", "demo")
	p.Until(`location.hash.endsWith('?from=1h')`)
	for _, chart := range []string{"Time by phase", "Busy stretches", "Lag", "Poll timeouts", "Reasons for the timeout", "Pool depth", "Time in the pool’s queue"} {
		p.See(".chart:has(canvas) h2", chart)
	}
	p.See(`.cycle [data-phase="timers"] .share`, "%")

	p.Click("#logout", "")
	p.Do(chromedp.Reload())
	p.See(".login", "Log in")
}

func TestMountedUnderAPrefix(t *testing.T) {
	p, example := open(t), filepath.Join(t.TempDir(), "example")
	if output, err := exec.Command("go", "build", "-o", example, "../../examples/dashboard").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	_, url := serve(t, "open ", example, "-listen", "127.0.0.1:0")
	p.Visit(dashboard.LoginLink(url, token))
	p.Click(".feed a", "buildReport")
	p.See(".frames .culprit", "examples/dashboard/main.go:")
	p.Until(`location.pathname === '/debug/loops/'`)
}

// scene is a source whose loops are whatever a test says.
type scene struct {
	instrument.Feed
	mu    sync.Mutex
	loops []instrument.Snapshot
	// syscall, if set, is what the loops are blocked in.
	syscall string
}

func (s *scene) blockIn(syscall string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.syscall = syscall
}

func (s *scene) Drops() map[string]uint64 { return map[string]uint64{"stack_samples": 3} }

func (s *scene) Loops() (loops []*instrument.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.loops {
		l.Time, l.Busy = time.Now(), time.Since(l.Since)
		l.Blocked = map[string]time.Duration{cmp.Or(s.syscall, l.Service): l.Busy}
		loops = append(loops, &l)
	}
	return loops
}

func (s *scene) add(service string, liveness instrument.Liveness) instrument.Identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := instrument.Identity{Loop: instrument.NewID(), Service: service, Thread: service, Runtime: "node", PID: 100 + len(s.loops)}
	s.loops = append(s.loops, instrument.Snapshot{Identity: id, Since: time.Now(), Liveness: liveness, PhaseNote: "uprobes need CAP_SYS_ADMIN"})
	return id
}

func (s *scene) show(t *testing.T, p *Page) (url string) {
	handler := dashboard.New(s, api.Options{Token: token})
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Cleanup(handler.Close)
	p.Visit(dashboard.LoginLink(server.URL, token))
	return server.URL
}

// slash is one key press. KeyEvent would send the character apart, even if the page took the key.
var slash = chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
	_, err := chromedp.Call(ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	return err
})

func TestSearchFilterAndGroupByKeyboard(t *testing.T) {
	p, s := open(t), new(scene)
	url := s.show(t, p)
	p.See(".empty", "loopscope doctor")
	p.See(".notice", "stack samples 3")

	s.add("api", instrument.LiveIdle)
	s.add("mailer", instrument.LiveSaturated)
	s.add("api", instrument.LiveSpinning)
	rows := func(want string) {
		p.Until(`[...document.querySelectorAll('.loops tbody :is(.badge, th)')].map((e) => e.textContent).join() === %s`, want)
	}
	rows("spinning,saturated,idle")
	p.Do(slash, chromedp.KeyEvent("API node"))
	rows("spinning,idle")
	p.Do(chromedp.KeyEvent(kb.Tab + kb.Tab + " "))
	rows("api2 loops,spinning,idle")
	p.Do(chromedp.Reload())
	rows("api2 loops,spinning,idle")

	p.Visit(url + "/#/?state=trouble")
	rows("spinning,saturated")
	p.Do(slash, chromedp.KeyEvent("mail"))
	rows("saturated")
	for presses := 0; presses < 20 && !Eval[bool](p, `document.activeElement.matches('.name a')`); presses++ {
		p.Do(chromedp.KeyEvent(kb.Tab))
	}
	p.Do(chromedp.KeyEvent(kb.Enter))
	p.See("h1", "mailer")
	p.See(".card", "Phases are not measured: uprobes need CAP_SYS_ADMIN")

	for hash, advice := range map[string]string{
		"?q=nothing": "Clear the search", "events/none": "No such event", "loops/none": "No such loop", "nowhere": "no such page",
		"problems": "No problems in this range", "events?from=soon": "From: expected an RFC 3339 time",
	} {
		p.Visit(url + "/#/" + hash)
		p.See("main", advice)
	}
}

// A chart is rebuilt when it gains a line, which must cost a reader neither the cursor nor a drag.
func TestChartsShareACursorAndZoomWhileTheyChange(t *testing.T) {
	p, s := open(t), new(scene)
	id := s.add("api", instrument.LiveRunning)
	p.Visit(s.show(t, p) + "/#/loops/" + id.Loop)
	p.See(".chart:has(canvas) .legend span", "api")
	s.blockIn("read")
	p.See(".chart:has(canvas) .legend span", "read")
	mouse := func(action input.DispatchMouseEventType, share float64, options ...chromedp.MouseOption) {
		at := Eval[[]float64](p, `((e) => (e.scrollIntoView({ block: 'center' }), ((b) => [b.x + %s * b.width, b.y + 50])(e.getBoundingClientRect())))(
			[...document.querySelectorAll('.chart')].find((e) => e.textContent.includes('by syscall')).querySelector('.u-over'))`, share)
		p.Do(chromedp.MouseEvent(action, at[0], at[1], options...))
	}

	mouse("mouseMoved", 0.1)
	s.blockIn("fsync")
	p.See(".chart:has(canvas) .legend span", "fsync")
	times := Eval[[]string](p, `[...document.querySelectorAll('.chart:has(canvas) .aside')].map((e) => e.textContent)`)
	if len(times) < 2 || len(slices.Compact(slices.Clone(times))) != 1 || !strings.Contains(times[0], ":") {
		t.Errorf("the charts' cursors are at %q", times)
	}

	mouse("mousePressed", 0.1, chromedp.ButtonLeft)
	mouse("mouseMoved", 0.3, chromedp.ButtonLeft)
	s.blockIn("write")
	const loads = `performance.getEntries().filter((e) => e.name.includes('/series')).length`
	p.Until(loads+` >= %s`, Eval[int](p, loads)+3)
	mouse("mouseMoved", 0.5, chromedp.ButtonLeft)
	mouse("mouseReleased", 0.5, chromedp.ButtonLeft)
	p.Until(`/^#\/loops\/\w+\?from=\d{4}.*&to=\d{4}/.test(location.hash)`)
	p.Do(chromedp.Reload())
	p.See(".range summary[aria-current]", "–")
	p.See(".chart:has(canvas) h2", "Lag")
}

func TestNamesStayTextAndFitAPhoneInBothThemes(t *testing.T) {
	const name = `<img src=x onerror=alert(1)>"'&amp;</script>_a_very_long_name_with_no_place_at_which_to_break_it`
	p, s := open(t), new(scene)
	id := s.add(name+"\u202e", instrument.LiveRunning)
	url := s.show(t, p)
	stack := []instrument.Frame{{Function: name, File: name, Line: 1, User: true}}
	event := s.Publish(instrument.Event{
		Type: instrument.Stall, ID: instrument.NewID(), State: instrument.Ended, Start: time.Now(), DurationMS: 300, Identity: id,
		Cause: instrument.CauseIO, Syscall: "read", Target: name, Stack: stack, Samples: []instrument.Sample{{Stack: stack, Count: 1}},
	})
	p.Do(chromedp.EmulateViewport(375, 700))
	var backgrounds []string
	for range 2 {
		for hash, selector := range map[string]string{
			"?group=true": ".loops .name", "problems": ".problems .what", "events": ".events .what",
			"events/" + event.ID: ".flame", "loops/" + id.Loop: ".chart .legend",
		} {
			p.Visit(url + "/#/" + hash)
			p.See(selector, "<img src=x onerror=alert(1)>")
			if fault := Eval[string](p, `document.querySelector('main img') ? 'markup' : document.body.textContent.includes('\u202e') ? 'a change of direction' :
				document.documentElement.scrollWidth > innerWidth ? 'a sideways scroll' : ''`); fault != "" {
				t.Errorf("#/%s has %s", hash, fault)
			}
		}
		backgrounds = append(backgrounds, Eval[string](p, `getComputedStyle(document.body).backgroundColor`))
		p.Click("#theme", "")
	}
	if len(slices.Compact(backgrounds)) != 2 {
		t.Errorf("both themes are %s", backgrounds)
	}
}

func TestTimeLostGrowsWhileAProblemGoesOn(t *testing.T) {
	p, s := open(t), new(scene)
	id := s.add("api", instrument.LiveStalled)
	p.Visit(s.show(t, p) + "/#/problems")
	p.See("#connection", "Live")
	stall := s.Publish(instrument.Event{Type: instrument.Stall, ID: instrument.NewID(), State: instrument.Ongoing, Start: time.Now(), DurationMS: 101, Identity: id})
	p.See(".problems td.lost", "101 ms")

	s.mu.Lock()
	s.loops[0].LastStall, s.loops[0].Open = stall, time.Hour
	s.mu.Unlock()
	p.See(".problems td.lost", "1 h 0 min")
}
