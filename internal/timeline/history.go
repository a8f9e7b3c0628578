package timeline

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// History keeps what has happened. Its methods are safe for concurrent use. A look-up that
// finds nothing returns nil and no error.
type History interface {
	// SaveEvents stores reports in order, each in place of any earlier one with its ID.
	SaveEvents(events []*instrument.Event) error
	// SaveLoops stores summaries, each in place of any earlier one of its loop.
	SaveLoops(loops []instrument.Summary) error
	// SaveBins merges each bin into the stored one with the same loop, step and start. Steps are those of [Tiers].
	SaveBins(bins []Bin) error
	// Expire deletes what is past the history's limits at the time now. It is called once a minute.
	Expire(ctx context.Context, now time.Time) error

	// Event returns an event whole.
	Event(ctx context.Context, id string) (*instrument.Event, error)
	// Events returns up to limit events from after the cursor, in the order of [newestFirst],
	// each as [brief] makes it.
	Events(ctx context.Context, filter Filter, after Cursor, limit int) ([]*instrument.Event, error)
	// Problems groups events by fingerprint and returns the first in the order of [worstFirst].
	Problems(ctx context.Context, filter Filter, limit int) ([]*Problem, error)
	// Loop returns what is stored of a loop.
	Loop(ctx context.Context, id string) (*StoredLoop, error)
	// Loops returns the first loops that were watched in the filter's range and are of its
	// service, those seen last first.
	Loops(ctx context.Context, filter Filter, limit int) ([]*StoredLoop, error)
	// Bins returns a loop's bins of one step that start in [from, to), oldest first.
	Bins(ctx context.Context, loop string, step time.Duration, from, to time.Time) ([]Bin, error)
}

// StoredLoop is a loop's last summary, and the earliest start among its summaries. A loop starts
// anew, under the same ID, with each run of the agent.
type StoredLoop struct {
	instrument.Summary
	FirstSeen time.Time
}

// Tier is one resolution at which series are kept.
type Tier struct {
	Step time.Duration
	// Keep is how long bins of this step are needed. Zero means as long as anything is kept.
	Keep time.Duration
}

// Tiers are the resolutions of a [History], finest first.
var Tiers = [...]Tier{{10 * time.Second, 6 * time.Hour}, {time.Minute, 48 * time.Hour}, {10 * time.Minute, 0}}

// Bin is what one loop did in the Step that begins at Start, a multiple of Step.
type Bin struct {
	Loop     string
	Step     time.Duration
	Start    time.Time
	Measures Packed
}

// Filter chooses the events that overlap [From, To) and match every string that is not empty.
type Filter struct {
	From, To                                time.Time
	Loop, Service, Fingerprint, Type, Cause string
}

func (f *Filter) matches(e *instrument.Event) bool {
	return e.Start.Before(f.To) && !e.Start.Add(e.Duration()).Before(f.From) &&
		is(f.Loop, e.Loop) && is(f.Service, e.Service) && is(f.Fingerprint, e.Fingerprint) &&
		is(f.Type, string(e.Type)) && is(f.Cause, string(e.Cause))
}

func is(wanted, value string) bool { return wanted == "" || wanted == value }

// Cursor is a place in the order of [newestFirst]. The zero value is before every event.
type Cursor struct {
	StartMicro int64
	ID         string
}

// CursorAt returns the place of e.
func CursorAt(e *instrument.Event) Cursor { return Cursor{e.Start.UnixMicro(), e.ID} }

func (c Cursor) compare(other Cursor) int {
	return cmp.Or(cmp.Compare(other.StartMicro, c.StartMicro), strings.Compare(other.ID, c.ID))
}

// newestFirst orders events by descending start, to the microsecond, and then descending ID.
func newestFirst(a, b *instrument.Event) int { return CursorAt(a).compare(CursorAt(b)) }

// brief returns e without its bulky parts: its samples and its flight record.
func brief(e *instrument.Event) *instrument.Event {
	short := *e
	short.Samples, short.Flight = nil, nil
	return &short
}

// Problem is the events that share a fingerprint: the same fault, again and again.
type Problem struct {
	Fingerprint string            `json:"fingerprint"`
	Count       int               `json:"count" doc:"How many times it happened, folded events included."`
	TotalMS     float64           `json:"total_ms" doc:"The time lost to it."`
	First       time.Time         `json:"first"`
	Last        time.Time         `json:"last"`
	Worst       *instrument.Event `json:"worst" doc:"Its longest event."`
}

// ProblemOf returns the problem that consists of e alone.
func ProblemOf(e *instrument.Event) *Problem {
	return &Problem{e.Fingerprint, max(e.Count, 1), cmp.Or(e.TotalMS, e.DurationMS), e.Start, e.Start, brief(e)}
}

// worstFirst orders problems by descending time lost, and then by fingerprint.
func worstFirst(a, b *Problem) int {
	return cmp.Or(cmp.Compare(b.TotalMS, a.TotalMS), strings.Compare(a.Fingerprint, b.Fingerprint))
}

// Rank merges the problems that share a fingerprint, in place, and returns the worst.
func Rank(problems []*Problem, limit int) []*Problem {
	seen := map[string]*Problem{}
	problems = slices.DeleteFunc(problems, func(p *Problem) bool {
		sum := seen[p.Fingerprint]
		if sum == nil {
			seen[p.Fingerprint] = p
			return false
		}
		sum.Count, sum.TotalMS = sum.Count+p.Count, sum.TotalMS+p.TotalMS
		if p.First.Before(sum.First) {
			sum.First = p.First
		}
		if p.Last.After(sum.Last) {
			sum.Last = p.Last
		}
		if p.Worst.DurationMS > sum.Worst.DurationMS {
			sum.Worst = p.Worst
		}
		return true
	})
	return first(problems, worstFirst, limit)
}

// first sorts items and returns up to limit of them.
func first[T any](items []T, order func(a, b T) int, limit int) []T {
	slices.SortFunc(items, order)
	return items[:min(limit, len(items))]
}

// ParseAge is [time.ParseDuration] that also takes a whole number of days, such as "7d".
func ParseAge(text string) (time.Duration, error) {
	if number, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return time.Duration(days) * 24 * time.Hour, nil
		}
	}
	return time.ParseDuration(text)
}
