package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

const (
	// eventOverhead is about what an event takes beside its bodies, its indexes included.
	eventOverhead = 500
	// largestBody bounds what a damaged length can make a reader allocate.
	largestBody = 256 << 20
)

func encode(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	return s2.EncodeBetter(nil, text), err
}

func decode[T any](body []byte) (value T, err error) {
	if size, err := s2.DecodedLen(body); err != nil || size > largestBody {
		return value, fmt.Errorf("decode a stored record: %w", s2.ErrCorrupt)
	}
	text, err := s2.Decode(nil, body)
	if err != nil {
		return value, fmt.Errorf("decode a stored record: %w", err)
	}
	err = json.Unmarshal(text, &value)
	return value, err
}

func scanEvent(rows *sql.Rows) (*instrument.Event, error) {
	var body sql.RawBytes
	if err := rows.Scan(&body); err != nil {
		return nil, err
	}
	e, err := decode[instrument.Event](body)
	return &e, err
}

// firstOf returns the first result of a query, or nil if it has none.
func firstOf[T any](found []*T, err error) (*T, error) {
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// An event that has ended is final, so that it is tallied once. Its bodies are written only if
// its row was.
var saveEvent = []string{
	`INSERT INTO events (id, start, length, ended, loop, service, fingerprint, type, cause, count, total_ms, bytes)
	VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
	ON CONFLICT (id) DO UPDATE SET (start, length, ended, loop, service, fingerprint, type, cause, count, total_ms, bytes) =
		(?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12) WHERE NOT ended`,
	`INSERT OR REPLACE INTO bodies SELECT seq, ?2, ?3 FROM events WHERE id = ?1 AND changes() > 0`,
}

// SaveEvents implements [timeline.History].
func (s *Store) SaveEvents(events []*instrument.Event) error {
	return saveAll(s, events, 16, saveEvent, func(e *instrument.Event) ([][]any, error) {
		p := timeline.ProblemOf(e)
		brief, err := encode(p.Worst)
		var whole []byte
		if err == nil && len(e.Samples)+len(e.Flight) > 0 {
			whole, err = encode(e)
		}
		return [][]any{{
			e.ID, e.Start.UnixMicro(), e.Duration().Microseconds(), e.State == instrument.Ended, e.Loop, e.Service,
			e.Fingerprint, e.Type, e.Cause, p.Count, p.TotalMS, len(brief) + len(whole) + eventOverhead,
		}, {e.ID, brief, whole}}, err
	})
}

// Event implements [timeline.History].
func (s *Store) Event(ctx context.Context, id string) (*instrument.Event, error) {
	return firstOf(selectAll(ctx, s, scanEvent, `SELECT ifnull(whole, brief) FROM events JOIN bodies USING (seq) WHERE id = ?`, id))
}

// search is a filter as SQL.
type search struct {
	// match holds for the rows with the filter's strings, and index is the best way to them.
	match, index string
	arguments    []any
}

// overlaps holds for the events in the filter's range. The longest event bounds how far back they begin.
const overlaps = `start < :to AND start + length >= :from AND start >= :from - (SELECT max(length) FROM events)`

func searchFor(f timeline.Filter) search {
	q := search{"true", "events_by_start", []any{sql.Named("from", f.From.UnixMicro()), sql.Named("to", f.To.UnixMicro())}}
	for _, column := range [][2]string{ // the most selective last
		{"type", f.Type}, {"cause", f.Cause}, {"service", f.Service}, {"loop", f.Loop}, {"fingerprint", f.Fingerprint},
	} {
		if name, value := column[0], column[1]; value != "" {
			q.match, q.index = fmt.Sprintf("%s AND %s = :%[2]s", q.match, name), "events_by_"+name
			q.bind(name, value)
		}
	}
	return q
}

func (q *search) bind(name string, value any) {
	q.arguments = append(q.arguments, sql.Named(name, value))
}

// Events implements [timeline.History].
func (s *Store) Events(ctx context.Context, filter timeline.Filter, after timeline.Cursor, limit int) ([]*instrument.Event, error) {
	if end := time.UnixMicro(after.StartMicro + 1); after != (timeline.Cursor{}) && end.Before(filter.To) {
		filter.To = end
	}
	q := searchFor(filter)
	if after != (timeline.Cursor{}) {
		q.match += ` AND (+start, id) < (:after, :id)`
		q.bind("after", after.StartMicro)
		q.bind("id", after.ID)
	}
	q.bind("limit", limit)
	return selectAll(ctx, s, scanEvent, fmt.Sprintf(`
		SELECT (SELECT brief FROM bodies WHERE seq = page.seq) FROM (
			SELECT seq, start, id FROM events INDEXED BY %s WHERE %s AND %s ORDER BY start DESC, id DESC LIMIT :limit
		) AS page ORDER BY start DESC, id DESC`, q.index, q.match, overlaps), q.arguments...)
}
