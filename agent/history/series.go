package history

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/instrument"
)

// SaveLoops implements [api.History].
func (s *Store) SaveLoops(loops []instrument.Summary) error {
	statement := `INSERT INTO loops VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET service = ?2, first = min(first, ?3), last = ?4, summary = ?5`
	return saveAll(s, loops, 64, []string{statement}, func(loop instrument.Summary) ([][]any, error) {
		body, err := encode(loop)
		return [][]any{{loop.Loop, loop.Service, loop.Start.UnixMicro(), loop.Time.UnixMicro(), body}}, err
	})
}

// Loop implements [api.History].
func (s *Store) Loop(ctx context.Context, id string) (*instrument.Summary, error) {
	return selectOne[instrument.Summary](ctx, s, `SELECT summary FROM loops WHERE id = ?`, id)
}

// FirstSeen implements [api.History].
func (s *Store) FirstSeen(ctx context.Context, id string) (time.Time, error) {
	var first int64
	if err := s.reader.QueryRowContext(ctx, `SELECT first FROM loops WHERE id = ?`, id).Scan(&first); errors.Is(err, sql.ErrNoRows) {
		return time.Time{}, nil
	} else if err != nil {
		return time.Time{}, s.explain(err)
	}
	return time.UnixMicro(first), nil
}

// Loops implements [api.History].
func (s *Store) Loops(ctx context.Context, filter api.Filter, limit int) ([]instrument.Summary, error) {
	found, err := selectAll(ctx, s, scanBody[instrument.Summary],
		`SELECT summary FROM loops WHERE first < ? AND last >= ? AND ? IN ('', service) ORDER BY last DESC LIMIT ?`,
		filter.To.UnixMicro(), filter.From.UnixMicro(), filter.Service, limit)
	loops := make([]instrument.Summary, len(found))
	for i, loop := range found {
		loops[i] = *loop
	}
	return loops, err
}

func seconds(d time.Duration) int64 { return int64(d / time.Second) }

// SaveBins implements [api.History].
func (s *Store) SaveBins(bins []api.Bin) error {
	statement := `INSERT INTO bins VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET point = merge_packed(point, excluded.point)`
	return saveAll(s, bins, 256, []string{statement}, func(bin api.Bin) ([][]any, error) {
		return [][]any{{seconds(bin.Step), bin.Start.Unix(), bin.Loop, []byte(bin.Point)}}, nil
	})
}

// Bins implements [api.History]. It looks up each start in turn, so its cost does not depend on
// how many other loops there are.
func (s *Store) Bins(ctx context.Context, loop string, step time.Duration, from, to time.Time) ([]api.Bin, error) {
	up := func(t time.Time) int64 { return t.Add(time.Second - 1).Unix() }
	return selectAll(ctx, s, func(rows *sql.Rows) (api.Bin, error) {
		var start int64
		var point []byte
		err := rows.Scan(&start, &point)
		return api.Bin{Loop: loop, Step: step, Start: time.Unix(start, 0), Point: point}, err
	}, `
		WITH RECURSIVE starts (at) AS (
			SELECT min(start) FROM bins WHERE step = ?1 AND start >= ?2
			UNION ALL SELECT at + ?1 FROM starts WHERE at + ?1 < ?3
		)
		SELECT at, point FROM starts CROSS JOIN bins ON step = ?1 AND start = at AND loop = ?4 WHERE at < ?3`,
		seconds(step), up(from), up(to), loop)
}
