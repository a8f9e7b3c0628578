package otelloop

import (
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/loopscope/loopscope/instrument"
)

func scrape(t *testing.T, telemetry *Telemetry, accept string) string {
	t.Helper()
	request, response := httptest.NewRequest(http.MethodGet, "/metrics", nil), httptest.NewRecorder()
	request.Header.Set("Accept", accept)
	telemetry.Handler().ServeHTTP(response, request)
	equal(t, "status", response.Code, http.StatusOK)
	return response.Body.String()
}

func TestUncountedJobsHaveNoHistograms(t *testing.T) {
	counted, flooded := snapshot(1), snapshot(2)
	flooded.Pool.Uncounted = true
	telemetry := Start(new(source).set(counted, flooded), Options{})
	telemetry.Close()
	page := scrape(t, telemetry, "text/plain")
	equal(t, "a counted pool has them", strings.Contains(page, `eventloop_pool_run_duration_seconds_count{service_name="api1"`), true)
	equal(t, "an uncounted pool has them", strings.Contains(page, `eventloop_pool_run_duration_seconds_count{service_name="api2"`), false)
	equal(t, "it has a size", strings.Contains(page, `eventloop_pool_size{service_name="api2"`), true)
}

func TestPage(t *testing.T) {
	odd, before, gone := snapshot(2), exited(snapshot(1)), exited(snapshot(3))
	odd.Service = "a\"b\n\xff"
	before.Loop, before.ProcessStart, before.Pool.Threads = "before", epoch.Add(-time.Hour), 8 // its pid was reused
	gone.Time = time.Now().Add(-linger - time.Second)
	source := new(source).set(snapshot(1, 300*time.Millisecond), odd, before, gone)
	telemetry := Start(source, Options{TracerProvider: newRecorder().provider})
	source.Publish(stall(1, instrument.Ended, 300))
	telemetry.Close()

	page := scrape(t, telemetry, "text/plain")
	for _, line := range []string{
		`eventloop_stalls_total{eventloop_id="loop1",service_name="api1",process_pid="1",eventloop_cause="io"} 1`,
		`eventloop_busy_duration_seconds_bucket{eventloop_id="loop1",service_name="api1",process_pid="1",le="0.25"} 0`,
		`eventloop_busy_duration_seconds_bucket{eventloop_id="loop1",service_name="api1",process_pid="1",le="0.5"} 1`,
		`eventloop_liveness{eventloop_id="before",service_name="api1",process_pid="1",eventloop_liveness_state="exited"} 1`,
		`eventloop_pool_size{service_name="api1",process_pid="1"} 4`,
		`eventloop_pool_size{service_name="a\"b\n` + "\uFFFD" + `",process_pid="2"} 4`,
	} {
		if !strings.Contains(page, line+"\n") {
			t.Errorf("missing: %s", line)
		}
	}
	equal(t, "a loop that exited long ago is shown", strings.Contains(page, "api3"), false)
	equal(t, "exemplars", strings.Count(scrape(t, telemetry, "application/openmetrics-text; version=1.0.0"), `# {trace_id="`), 2)

	problems, err := promlint.New(strings.NewReader(page)).Lint()
	must(t, err)
	if len(problems) > 0 {
		t.Error(problems)
	}

	var families []*dto.MetricFamily
	format := expfmt.NewFormat(expfmt.TypeProtoDelim)
	for decoder := expfmt.NewDecoder(strings.NewReader(scrape(t, telemetry, string(format))), format); ; {
		family := new(dto.MetricFamily)
		if decoder.Decode(family) != nil {
			break
		}
		families = append(families, family)
	}
	_, err = prometheus.Gatherers{prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return families, nil })}.Gather() // checks for duplicates
	must(t, err)
	lag := families[slices.IndexFunc(families, func(f *dto.MetricFamily) bool { return f.GetName() == "eventloop_lag_seconds" })]
	equal(t, "native schema", lag.Metric[0].Histogram.GetSchema(), instrument.Scale)
}

// Each classic bucket counts exactly the durations up to its bound, and each native bucket
// those between its two.
func TestBucketsAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 2))
	for range 200 {
		var recorded instrument.Histogram
		var seconds []float64
		for range random.IntN(30) {
			d := time.Duration(1 + random.Int64N(1<<random.IntN(40)))
			if random.IntN(4) == 0 {
				d = time.Second >> random.IntN(9) // on a bound
			}
			recorded.Record(d)
			seconds = append(seconds, d.Seconds())
		}
		upTo := func(bound float64) (n uint64) {
			for _, s := range seconds {
				if s <= bound {
					n++
				}
			}
			return n
		}
		out := pointList{metric: &metric{stalls: random.IntN(2) == 0}}
		out.histogram("", &recorded)
		h := classicHistogram(&out.list[0], []exemplar{{seconds: 1000}, {seconds: 2000}})
		addNativeBuckets(h, &out.list[0])

		for _, bucket := range h.Bucket {
			equal(t, "classic", bucket.GetCumulativeCount(), upTo(bucket.GetUpperBound()))
		}
		below, count := h.GetZeroCount(), int64(0)
		for i, delta := range h.PositiveDelta {
			count += delta
			below += uint64(count)
			equal(t, "native", below, upTo(math.Exp2(float64(int(h.PositiveSpan[0].GetOffset())+i)/8)))
		}
		equal(t, "count", below, uint64(len(seconds)))
	}
}

func TestDocsDefineEveryName(t *testing.T) {
	docs, err := os.ReadFile("../../docs/telemetry.md")
	must(t, err)
	var names []string
	own := []*metric{droppedMetric, omittedMetric, failuresMetric, cpuMetric, memoryMetric}
	for _, m := range slices.Concat(loopMetrics, poolMetrics, own) {
		names = append(names, m.name, string(m.by), newFamily(m).GetName())
	}
	e := stall(1, instrument.Ended, 1)
	e.Thread, e.RuntimeVersion, e.ContainerName, e.Pod, e.Namespace, e.Handle, e.Callback = "x", "x", "x", "x", "x", "x", "x"
	e.BeganBeforeAttach, e.Count, e.TotalMS, e.TurnsPerSecond, e.Breakdown = true, 2, 2, 2, nil
	e.Starvation = instrument.Starvation{Threads: 1, MaxQueued: 1, MaxWaitMS: 1, HeldBy: "x", Work: "x"}
	e.Doing, e.Command, e.ManyCallbacks, e.Stack[0].Package = "x", "x", true, "x"
	e.Seal(epoch)
	overload := instrument.Event{Overload: true} // which has no culprit
	for _, a := range slices.Concat(eventAttributes(&e), eventAttributes(&overload), newResources().of(&e.Identity)) {
		names = append(names, string(a.Key))
	}
	for _, name := range names {
		if name != "" && !strings.Contains(string(docs), "`"+name+"`") {
			t.Errorf("%s is not defined", name)
		}
	}

	_, faults, _ := strings.Cut(string(docs), "\n## Spans and log events")
	faults, _, _ = strings.Cut(faults, "\n#")
	rows := regexp.MustCompile("(?m)^\\| `([a-z_.`, ]+)` \\|").FindAllStringSubmatch(faults, -1)
	if len(rows) == 0 {
		t.Error("the docs have no table of a fault's attributes")
	}
	for _, row := range rows {
		for name := range strings.SplitSeq(row[1], "`, `") {
			equal(t, name+" is sent", slices.Contains(names, name), true)
		}
	}
}
