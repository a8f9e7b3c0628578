package api

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"
	"github.com/google/pprof/profile"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

// pass lets simulated time go by, and the server catch up.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func services(list loopList) (names string) {
	for _, l := range list.Loops {
		names += l.Service + ":" + string(l.Liveness) + " "
	}
	return strings.TrimSpace(names)
}

func TestLoopsAreWorstFirstAndFollowEventsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := new(source)
		from.add("a", instrument.LiveExited)
		from.add("b", instrument.LiveIdle)
		c := from.add("c", instrument.LiveRunning)
		from.add("d", instrument.LiveSpinning)
		s := start(t, from, Options{})
		list := func(query string) string { return services(fetch[loopList](t, s, "/loops"+query)) }
		expect(t, "at first", list(""), "d:spinning b:idle c:running a:exited")

		stall := stallOf(c, instrument.Ongoing, 120)
		from.Publish(stall)
		pass(0)
		expect(t, "during a stall", list(""), "c:stalled d:spinning b:idle a:exited")
		expect(t, "by liveness", list("?liveness=stalled"), "c:stalled")
		expect(t, "by pid", list("?pid=101&runtime=node"), "b:idle")
		expect(t, "a page", list("?limit=2&cursor="+fetch[loopList](t, s, "/loops?limit=1").Next), "d:spinning b:idle")

		stall.State = instrument.Ended
		from.Publish(stall)
		pass(0)
		expect(t, "after it", list(""), "d:spinning c:running b:idle a:exited")

		from.Publish(stallOf(from.add("e", instrument.LiveRunning), instrument.Ongoing, 120))
		pass(0)
		expect(t, "a loop that stalls before its first reading", list("?service=e"), "e:stalled")
		pass(5 * time.Second)
		expect(t, "once its snapshots say that the end was lost", list("?service=e"), "e:running")
		expect(t, "heartbeat", fetch[timeline.Loop](t, s, "/loops/c-loop").Heartbeat, ".S....")
	})
}

func TestSourceIsReadOnceASecondWhateverTheReaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := new(source)
		from.add("a", instrument.LiveIdle)
		s := start(t, from, Options{})
		for range 100 {
			fetch[loopList](t, s, "/loops")
			fetch[timeline.Series](t, s, "/loops/a-loop/series")
			pass(100 * time.Millisecond)
		}
		from.change(func() { expect(t, "reads", from.reads, 11) })
	})
}

func TestEventsArePagedFilteredAndGrouped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := new(source)
		a, b := from.add("a", instrument.LiveRunning), from.add("b", instrument.LiveRunning)
		s := start(t, from, Options{})
		for range 7 { // all with one start, so that the cursor must break ties
			from.Publish(stallOf(a, instrument.Ended, 200))
		}
		pass(time.Hour)
		folded := stallOf(b, instrument.Ended, 300)
		folded.Count, folded.TotalMS = 10, 2000
		from.Publish(folded)
		pass(0)

		seen := map[string]bool{}
		for list := (eventList{Next: ""}); len(seen) == 0 || list.Next != ""; {
			list = fetch[eventList](t, s, "/events?limit=3&cursor="+list.Next)
			for _, e := range list.Events {
				if seen[e.ID] || e.Samples != nil || len(e.Stack) != 2 {
					t.Fatalf("repeated or not brief: %+v", e)
				}
				seen[e.ID] = true
			}
		}
		expect(t, "events in all pages", len(seen), 8)
		zoned := time.Now().Add(-time.Minute).In(time.FixedZone("", 7200)).Format(time.RFC3339)
		for query, want := range map[string]int{
			"service=a": 7, "loop=b-loop": 1, "from=30m": 1, "to=30m": 7, "from=2d": 8, "type=spin": 0, "cause=io": 8,
			"from=" + zoned: 1, "from=" + url.QueryEscape(zoned): 1,
		} {
			expect(t, query, len(fetch[eventList](t, s, "/events?"+query).Events), want)
		}

		var ranking string
		for _, p := range fetch[problemList](t, s, "/problems").Problems {
			ranking += fmt.Sprint(p.Worst.Service, " ", p.Count, " ", p.TotalMS, "; ")
		}
		expect(t, "problems", ranking, "b 10 2000; a 7 1400; ")
	})
}

func TestOneEventAsJSONTextAndProfile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := new(source)
		stall := stallOf(from.add("api", instrument.LiveRunning), instrument.Ended, 340)
		stall.Syscall, stall.Target = "read", "/mnt/\x1b[2J\nsettings"
		s := start(t, from, Options{})
		from.Publish(stall)
		pass(0)

		e := fetch[explained](t, s, "/events/"+stall.ID)
		if e.Culprit.Line != 41 || !strings.Contains(e.Advice, "non-blocking") || len(e.Samples) != 2 {
			t.Errorf("got %+v", e)
		}
		text := callAPI(s, "/events/"+stall.ID+"/text").Body.String()
		for _, part := range []string{e.Summary + "\n", e.Advice, "* loadSettings  /app/config.js:41\n", `read /mnt/\x1b[2J\nsettings`, "io 340 ms"} {
			if !strings.Contains(text, part) {
				t.Errorf("no %q in\n%s", part, text)
			}
		}
		p, err := profile.Parse(callAPI(s, "/events/"+stall.ID+"/pprof").Body)
		if err != nil {
			t.Fatal(err)
		}
		line := p.Sample[0].Location[1].Line[0]
		expect(t, "profile", fmt.Sprint(p.Sample[0].Value, p.Sample[1].Value, line.Function.Name, line.Line, len(p.Location)), "[5] [2]loadSettings41 2")
	})
}

func TestAdviceIsTheEventsOwnOrElseTheGeneralOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := new(source)
		l := from.add("a", instrument.LiveRunning)
		advised, plain := stallOf(l, instrument.Ended, 200), stallOf(l, instrument.Ended, 200)
		advised.Advice = "Read it once at start-up."
		history := timeline.NewMemory()
		_ = history.SaveEvents([]*instrument.Event{&advised, &plain})
		s := start(t, from, Options{History: history})
		expect(t, "its own", fetch[explained](t, s, "/events/"+advised.ID).Advice, advised.Advice)
		expect(t, "without one", fetch[explained](t, s, "/events/"+plain.ID).Advice, plain.GeneralAdvice())
	})
}

func TestEveryKindIsListedAndCanBeAskedFor(t *testing.T) {
	s := start(t, new(source), Options{})
	listed := fetch[[]kind](t, s, "/kinds")
	expect(t, "kinds", len(listed), len(instrument.Kinds))
	for i, k := range listed {
		expect(t, "label", k.Label, instrument.Kinds[i].Label)
		expect(t, "type="+string(k.Type), callAPI(s, "/events?type="+string(k.Type)).Code, http.StatusOK)
	}
}

func TestBadParametersAreNamed(t *testing.T) {
	s := start(t, new(source), Options{})
	for path, name := range map[string]string{
		"/events?limit=0": "limit", "/events?limit=1001": "limit", "/events?limit=many": "limit", "/events?cursor=x": "cursor",
		"/events?from=yesterday": "from", "/events?to=99999d": "to", "/events?from=1m&to=2m": "from", "/events?cause=luck": "cause",
		"/events?servce=a": "servce", "/problems?cursor=-1": "cursor", "/problems?type=x": "type",
		"/loops?liveness=asleep": "liveness", "/loops?pid=x": "pid", "/loops/a/series?points=1": "points", "/loops/a/series?from=x": "from",
		"/events?service=100%": "service", "/events?service=a;b": "service", "/events?type=stall&type=spin": "type",
		"/loops?from=1h": "from", "/loops?to=1h": "to", "/loops?past=true&pid=5": "past",
	} {
		w := callAPI(s, path)
		if body := w.Body.String(); w.Code != http.StatusBadRequest || !strings.Contains(body, `"query.`+name+`"`) || !strings.Contains(body, `"status":400`) {
			t.Errorf("%s: %d %s", path, w.Code, body)
		}
	}
	expect(t, "up to now", callAPI(s, "/events?from=1h&to=now&").Code, http.StatusOK)
	for _, path := range []string{"/events/x", "/events/x/text", "/events/x/pprof", "/loops/x", "/loops/x/series", "/nothing"} {
		expect(t, path, callAPI(s, path).Code, http.StatusNotFound)
	}
}

func TestAnswersFitTheOpenAPIDocument(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := new(source)
		l := from.add("a", instrument.LiveRunning)
		l.Phase, l.Phases[instrument.Poll] = instrument.Poll, &instrument.PhaseStats{Callbacks: 1}
		l.Pool = &instrument.Pool{Threads: 4, DepthKnown: true}
		s := start(t, from, Options{})
		stall := stallOf(l, instrument.Ongoing, 200)
		stall.Phase = instrument.Timers
		from.Publish(stall)
		from.work(l, time.Millisecond)
		pass(2 * time.Second)

		gin.SetMode(gin.TestMode)
		router := gin.New()
		document, checked := s.register(router, &router.RouterGroup), 0
		for path, item := range document.Paths {
			content := item.Get.Responses["200"].Content["application/json"]
			if content == nil {
				continue
			}
			var result huma.ValidateResult
			body := fetch[any](t, s, strings.NewReplacer(base, "", "loops/{id}", "loops/a-loop", "{id}", stall.ID).Replace(path))
			huma.Validate(document.Components.Schemas, content.Schema, huma.NewPathBuffer(nil, 0), huma.ModeReadFromServer, body, &result)
			if checked++; len(result.Errors) > 0 {
				t.Errorf("%s: %v", path, result.Errors)
			}
		}
		expect(t, "JSON answers", checked, 8)
		expect(t, "paths served", len(fetch[struct{ Paths map[string]any }](t, s, "/openapi.json").Paths), len(document.Paths))
	})
}
