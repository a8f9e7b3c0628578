package otelloop

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/loopscope/loopscope/instrument"
)

const (
	// linger is how long an exited loop stays on the page: long enough for every scraper at
	// Prometheus's default interval to see it once.
	linger = 90 * time.Second
	// maxScrapes bounds the pages being built at once, as text and as protobuf each.
	maxScrapes = 4

	// Classic buckets end at powers of two, since native ones do: from 2⁻¹⁴ s (61 µs) to 2⁶ s.
	firstClassicPower = -14
	lastClassicPower  = 6
)

// infoMetric carries what OTLP has in the resource.
var infoMetric = &metric{name: "eventloop.info", kind: upDown, help: "Always 1. Its labels describe the loop's process."}

// Handler serves the metrics to Prometheus, with histograms both classic and native. It asks
// for no token. The names are those that Prometheus would give the OTLP metrics.
func (t *Telemetry) Handler() http.Handler {
	options := promhttp.HandlerOpts{EnableOpenMetrics: true, MaxRequestsInFlight: maxScrapes}
	classic := promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return t.gather(false), nil }), options)
	both := promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return t.gather(true), nil }), options)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Accept"), "protobuf") { // no other format has native buckets
			both.ServeHTTP(w, r)
		} else {
			classic.ServeHTTP(w, r)
		}
	})
}

func (t *Telemetry) gather(native bool) []*dto.MetricFamily {
	loops := t.source.Loops()
	subjects := t.subjects(loops, lingering(loops))
	page := page{native: native, families: map[*metric]*dto.MetricFamily{}, pairs: map[attribute.KeyValue]*dto.LabelPair{}}
	pools := map[[2]any]bool{}
	var r reading
	for _, subject := range slices.Backward(subjects) {
		r = t.read(subject, r.points)
		r.dropEnded()
		if s := subject.snapshot; s != nil {
			if subject.pool {
				// The labels cannot tell the pools of two processes that had one pid. The later comes first.
				if pools[[2]any{s.Service, s.PID}] {
					continue
				}
				pools[[2]any{s.Service, s.PID}] = true
			} else {
				page.add(&dataPoint{metric: infoMetric, value: 1}, page.labels(append(processAttributes(&s.Identity), r.attributes...)), nil)
			}
			r.attributes = append(r.attributes, text(semconv.ServiceNameKey, s.Service), semconv.ProcessPID(s.PID))
		}
		common := page.labels(r.attributes)
		for i := range r.points {
			p, labels := &r.points[i], common
			if p.metric.by != "" {
				labels = append(slices.Clip(common), page.label(text(p.metric.by, p.label)))
			}
			page.add(p, labels, r.exemplarsOf(p))
		}
	}
	return slices.SortedFunc(maps.Values(page.families), func(a, b *dto.MetricFamily) int { return cmp.Compare(*a.Name, *b.Name) })
}

// lingering returns the loops that exited lately, the latest of them if there are too many.
func lingering(loops []*instrument.Snapshot) []*instrument.Snapshot {
	ended := slices.DeleteFunc(slices.Clone(loops), func(s *instrument.Snapshot) bool {
		return s.Quiet || !hasExited(s) || time.Since(s.Time) > linger
	})
	slices.SortFunc(ended, func(a, b *instrument.Snapshot) int { return b.Time.Compare(a.Time) })
	return ended[:min(len(ended), maxEnded)]
}

// page gathers points by metric.
type page struct {
	// native gives histograms native buckets beside the classic ones. The scraper takes its pick.
	native   bool
	families map[*metric]*dto.MetricFamily
	pairs    map[attribute.KeyValue]*dto.LabelPair
}

func (pg *page) label(a attribute.KeyValue) *dto.LabelPair {
	pair := pg.pairs[a]
	if pair == nil {
		pair = &dto.LabelPair{Name: new(strings.ReplaceAll(string(a.Key), ".", "_")), Value: new(a.Value.String())}
		pg.pairs[a] = pair
	}
	return pair
}

func (pg *page) labels(attributes []attribute.KeyValue) []*dto.LabelPair {
	labels := make([]*dto.LabelPair, len(attributes))
	for i, a := range attributes {
		labels[i] = pg.label(a)
	}
	return labels
}

func (pg *page) add(p *dataPoint, labels []*dto.LabelPair, exemplars []exemplar) {
	family := pg.families[p.metric]
	if family == nil {
		family = newFamily(p.metric)
		pg.families[p.metric] = family
	}
	series := &dto.Metric{Label: labels}
	switch p.metric.kind {
	case gauge, upDown:
		series.Gauge = &dto.Gauge{Value: new(p.value)}
	case counter:
		series.Counter = &dto.Counter{Value: new(p.value), CreatedTimestamp: timestamppb.New(p.start)}
	case histogram:
		series.Histogram = classicHistogram(p, exemplars)
		if pg.native {
			addNativeBuckets(series.Histogram, p)
		}
	}
	family.Metric = append(family.Metric, series)
}

var prometheusTypes = [...]struct {
	page dto.MetricType
	name otlptranslator.MetricType
}{
	gauge:     {dto.MetricType_GAUGE, otlptranslator.MetricTypeGauge},
	upDown:    {dto.MetricType_GAUGE, otlptranslator.MetricTypeNonMonotonicCounter},
	counter:   {dto.MetricType_COUNTER, otlptranslator.MetricTypeMonotonicCounter},
	histogram: {dto.MetricType_HISTOGRAM, otlptranslator.MetricTypeHistogram},
}

func newFamily(m *metric) *dto.MetricFamily {
	namer, types := otlptranslator.NewMetricNamer("", otlptranslator.UnderscoreEscapingWithSuffixes), prometheusTypes[m.kind]
	name, _ := namer.Build(otlptranslator.Metric{Name: m.name, Unit: m.unit, Type: types.name}) // fails only for a name without letters
	return &dto.MetricFamily{Name: &name, Help: &m.help, Type: &types.page}
}

func addNativeBuckets(h *dto.Histogram, p *dataPoint) {
	h.Schema, h.ZeroThreshold, h.ZeroCount = new(int32(instrument.Scale)), new(instrument.ZeroThreshold), new(p.zeros)
	if len(p.counts) > 0 {
		// Prometheus numbers a bucket by its upper bound, OpenTelemetry by its lower.
		h.PositiveSpan = []*dto.BucketSpan{{Offset: new(p.offset + 1), Length: new(uint32(len(p.counts)))}}
		h.PositiveDelta = make([]int64, len(p.counts))
		var before uint64
		for i, n := range p.counts {
			h.PositiveDelta[i], before = int64(n-before), n
		}
	}
}

func classicHistogram(p *dataPoint, exemplars []exemplar) *dto.Histogram {
	h := &dto.Histogram{SampleCount: new(p.count), SampleSum: new(p.value), CreatedTimestamp: timestamppb.New(p.start)}
	step := 2
	if p.metric.stalls {
		step = 1
	}
	classic := make([]struct {
		bucket dto.Bucket
		bound  float64
		count  uint64
	}, (lastClassicPower-firstClassicPower)/step+1)
	h.Bucket = make([]*dto.Bucket, len(classic))
	below, next := p.zeros, 0
	for i := range classic {
		power := firstClassicPower + i*step
		for ; next < len(p.counts) && int(p.offset)+next < power<<instrument.Scale; next++ {
			below += p.counts[next]
		}
		c := &classic[i]
		c.bound, c.count = math.Ldexp(1, power), below
		c.bucket.UpperBound, c.bucket.CumulativeCount, h.Bucket[i] = &c.bound, &c.count, &c.bucket
	}

	for _, e := range exemplars {
		example := &dto.Exemplar{Value: new(e.seconds), Timestamp: timestamppb.New(e.time), Label: []*dto.LabelPair{
			{Name: new(otlptranslator.ExemplarTraceIDKey), Value: new(e.span.TraceID().String())},
			{Name: new(otlptranslator.ExemplarSpanIDKey), Value: new(e.span.SpanID().String())},
		}}
		h.Exemplars = append(h.Exemplars, example)
		if e.seconds > *h.Bucket[len(h.Bucket)-1].UpperBound {
			h.Bucket = append(h.Bucket, &dto.Bucket{UpperBound: new(math.Inf(1)), CumulativeCount: h.SampleCount})
		}
		h.Bucket[slices.IndexFunc(h.Bucket, func(b *dto.Bucket) bool { return e.seconds <= *b.UpperBound })].Exemplar = example
	}
	return h
}
