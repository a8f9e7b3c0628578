package history

import (
	"context"
	"database/sql"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

// SaveLoops implements [timeline.History].
func (s *Store) SaveLoops(loops []instrument.Summary) error {
	statement := `INSERT INTO loops VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET service = ?2, first = min(first, ?3), last = ?4, summary = ?5`
	return saveAll(s, loops, 64, []string{statement}, func(loop instrument.Summary) ([][]any, error) {
		body, err := encode(loop)
		return [][]any{{loop.Loop, loop.Service, loop.Start.UnixMicro(), loop.Time.UnixMicro(), body}}, err
	})
}

// Loop implements [timeline.History].
func (s *Store) Loop(ctx context.Context, id string) (*timeline.StoredLoop, error) {
	return firstOf(selectAll(ctx, s, scanLoop, `SELECT first, summary FROM loops WHERE id = ?`, id))
}

func scanLoop(rows *sql.Rows) (*timeline.StoredLoop, error) {
	var first int64
	var body sql.RawBytes
	if err := rows.Scan(&first, &body); err != nil {
		return nil, err
	}
	summary, err := decode[instrument.Summary](body)
	return &timeline.StoredLoop{Summary: summary, FirstSeen: time.UnixMicro(first)}, err
}

// Loops implements [timeline.History].
func (s *Store) Loops(ctx context.Context, filter timeline.Filter, limit int) ([]*timeline.StoredLoop, error) {
	return selectAll(ctx, s, scanLoop,
		`SELECT first, summary FROM loops WHERE first < ? AND last >= ? AND ? IN ('', service) ORDER BY last DESC LIMIT ?`,
		filter.To.UnixMicro(), filter.From.UnixMicro(), filter.Service, limit)
}

func seconds(d time.Duration) int64 { return int64(d / time.Second) }

// SaveBins implements [timeline.History].
func (s *Store) SaveBins(bins []timeline.Bin) error {
	statement := `INSERT INTO bins VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET point = merge_packed(point, excluded.point)`
	return saveAll(s, bins, 256, []string{statement}, func(bin timeline.Bin) ([][]any, error) {
		return [][]any{{seconds(bin.Step), bin.Start.Unix(), bin.Loop, []byte(bin.Measures)}}, nil
	})
}

// Bins implements [timeline.History]. It looks up each start in turn, so its cost does not depend on
// how many other loops there are.
func (s *Store) Bins(ctx context.Context, loop string, step time.Duration, from, to time.Time) ([]timeline.Bin, error) {
	up := func(t time.Time) int64 { return t.Add(time.Second - 1).Unix() }
	return selectAll(ctx, s, func(rows *sql.Rows) (timeline.Bin, error) {
		var start int64
		var packed []byte
		err := rows.Scan(&start, &packed)
		return timeline.Bin{Loop: loop, Step: step, Start: time.Unix(start, 0), Measures: packed}, err
	}, `
		WITH RECURSIVE starts (at) AS (
			SELECT min(start) FROM bins WHERE step = ?1 AND start >= ?2
			UNION ALL SELECT at + ?1 FROM starts WHERE at + ?1 < ?3
		)
		SELECT at, point FROM starts CROSS JOIN bins ON step = ?1 AND start = at AND loop = ?4 WHERE at < ?3`,
		seconds(step), up(from), up(to), loop)
}
