package telemetry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

const (
	agentURL     = "http://127.0.0.1:7070"
	metricsToken = "a-token-that-only-scrapes"
)

// prometheus is the address of a Prometheus that scrapes the agent.
type prometheus string

func startPrometheus(t *testing.T, address, features string) prometheus {
	folder := t.TempDir()
	config := filepath.Join(folder, "prometheus.yaml")
	must(t, os.WriteFile(config, fmt.Appendf(nil, `
global: {scrape_interval: 500ms, evaluation_interval: 500ms}
rule_files: [%q]
scrape_configs:
  - job_name: loopscope
    static_configs: [{targets: ["127.0.0.1:7070"]}]
    authorization: {credentials: %q}
`, deployed("alerts/rules.yaml"), metricsToken), 0o600))
	rig.Start(t, rig.Command(rig.Tool(t, "prometheus/usr/bin/prometheus"),
		"--config.file="+config, "--storage.tsdb.path="+folder, "--web.listen-address="+address, "--enable-feature="+features))
	awaitListener(t, address)
	rig.Eventually(t, "Prometheus to be ready", func() bool {
		status, _ := get(t, "http://"+address+"/-/ready", "")
		return status == http.StatusOK
	})
	return prometheus("http://" + address + "/api/v1/")
}

// query returns the greatest number in the answer, or NaN if it has none.
func (p prometheus) query(t *testing.T, expression string) float64 {
	t.Helper()
	var answer struct {
		Data struct{ Result []struct{ Value [2]any } }
	}
	getJSON(t, string(p)+"query?query="+url.QueryEscape(expression), &answer)
	greatest := math.NaN()
	for _, series := range answer.Data.Result {
		value, err := strconv.ParseFloat(fmt.Sprint(series.Value[1]), 64)
		must(t, err)
		if value > greatest || math.IsNaN(greatest) {
			greatest = value
		}
	}
	return greatest
}

func (p prometheus) await(t *testing.T, expression string) {
	t.Helper()
	rig.Eventually(t, string(p)+" to answer "+expression, func() bool { return !math.IsNaN(p.query(t, expression)) })
}

func TestPrometheus(t *testing.T) { isolated(t, func() { testPrometheus(t) }) }

func testPrometheus(t *testing.T) {
	classic := startPrometheus(t, "127.0.0.1:9090", "exemplar-storage")
	native := startPrometheus(t, "127.0.0.1:9091", "native-histograms")
	startJaeger(t) // so that stalls have spans for exemplars to point at
	program, pid := startService(t)
	l := rig.StartLoopscope(t, []string{"LOOPSCOPE_METRICS_TOKEN=" + metricsToken, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:4318/v1/traces"},
		"agent", "--pid", pid, "--data-dir", t.TempDir())
	for _, p := range []prometheus{classic, native} {
		p.await(t, `eventloop_iterations_total{service_name="checkout"} > 0`)
	}

	program.Send("stall 1500")
	stall := l.AwaitEvent("the stall's end", func(e instrument.Event) bool { return e.State == instrument.Ended && e.DurationMS >= 1500 })
	length := stall.Duration().Seconds()
	for _, p := range []prometheus{classic, native} {
		p.await(t, fmt.Sprintf(`increase(eventloop_stalls_total{eventloop_cause=%q}[1m]) > 0`, stall.Cause))
		within(t, "age seen during the stall", p.query(t, `max_over_time(eventloop_busy_age_seconds[1m])`), 0.1, length)
	}
	// During the stall the lag falls evenly from its length to zero. It is over 0.5 s for the
	// stall's length less 0.5 s, and at its greatest the whole length.
	within(t, "native: greatest lag", native.query(t, `histogram_quantile(0.9999, rate(eventloop_lag_seconds[1m]))`), length*0.9, length*1.1)
	within(t, "classic: greatest lag", classic.query(t, `histogram_quantile(0.9999, rate(eventloop_lag_seconds_bucket[1m]))`), length*0.9, length*2)
	within(t, "native: time with lag over 0.5 s",
		native.query(t, `histogram_fraction(0.5, +Inf, eventloop_lag_seconds) * histogram_count(eventloop_lag_seconds) / 1e6`), length*0.95-0.5, length*1.05-0.5)
	within(t, "classic: time with lag over 0.5 s",
		classic.query(t, `(eventloop_lag_seconds_count - ignoring (le) eventloop_lag_seconds_bucket{le="0.5"}) / 1e6`), length*0.95-0.5, length*1.05-0.5)

	rig.Eventually(t, "an exemplar of the stall", func() bool {
		_, body := get(t, fmt.Sprintf("%squery_exemplars?query=eventloop_lag_seconds_bucket&start=0&end=%d", classic, time.Now().Unix()+1), "")
		return bytes.Contains(body, []byte("trace_id"))
	})
	for _, expression := range dashboardQueries(t) {
		classic.await(t, expression)
		native.await(t, expression)
	}
	for _, p := range []prometheus{classic, native} {
		rig.Eventually(t, "every alert rule to be evaluated", func() bool {
			_, rules := get(t, string(p)+"rules", "")
			return bytes.Count(rules, []byte(`"health":"ok"`)) == bytes.Count(rules, []byte(`"health":`))
		})
	}
	noTotalShrank(t, classic)
	t.Log(classic.query(t, `count({service_name="checkout"})`), "series with classic histograms,", native.query(t, `count({service_name="checkout"})`), "with native")
	testPage(t)
}

// noTotalShrank checks for what Prometheus would take for a restart, and count all over again.
func noTotalShrank(t *testing.T, p prometheus) {
	t.Helper()
	var names struct{ Data []string }
	getJSON(t, string(p)+"label/__name__/values", &names)
	for _, name := range names.Data {
		if regexp.MustCompile(`^(nodejs_)?eventloop_.*_(total|bucket|sum|count)$`).MatchString(name) {
			equal(t, "times that "+name+" shrank", p.query(t, "resets("+name+"[5m])"), 0)
		}
	}
}

// dashboardQueries returns every query of the Grafana dashboard, with its variables filled in.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile(deployed("grafana/event-loops.json"))
	must(t, err)
	must(t, json.Unmarshal(text, &dashboard))
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			metric, label, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(variable.Query, "label_values("), ")"), ", ")
			queries = append(queries, fmt.Sprintf(`%s{%s="checkout"}`, metric, label))
		}
	}
	variables := strings.NewReplacer("$service", "checkout", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) <= len(dashboard.Panels) {
		t.Fatalf("%d queries for %d panels", len(queries), len(dashboard.Panels))
	}
	return queries
}

func testPage(t *testing.T) {
	status, _ := get(t, agentURL+"/metrics", "")
	equal(t, "/metrics without a token", status, http.StatusUnauthorized)
	if status, _ = get(t, agentURL+"/api/v1/loops", metricsToken); status != http.StatusUnauthorized && status != http.StatusForbidden {
		t.Errorf("the API answers the scraper's token with %d", status)
	}
	status, page := get(t, agentURL+"/metrics", metricsToken)
	equal(t, "/metrics", status, http.StatusOK)
	check := rig.Command(rig.Tool(t, "prometheus/usr/bin/promtool"), "check", "metrics")
	check.Stdin = bytes.NewReader(page)
	if output, err := check.CombinedOutput(); err != nil || len(output) > 0 {
		t.Errorf("promtool check metrics: %v\n%s", err, output)
	}
}

func TestAlertRules(t *testing.T) {
	run(t, rig.Tool(t, "prometheus/usr/bin/promtool"), "test", "rules", deployed("alerts/rules_test.yaml"))
}
