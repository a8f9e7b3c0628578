package history

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/instrument"
)

// The spans of the tallies, in microseconds.
const (
	hour = int64(time.Hour / time.Microsecond)
	day  = 24 * hour
)

// inner returns the whole spans within [from, to). If there are none, both ends are from.
func inner(from, to, span int64) (int64, int64) {
	if first, end := (from+span-1)/span*span, to/span*span; first < end {
		return first, end
	}
	return from, from
}

// Problems implements [api.History]. Whole days and hours come from their tallies, and only the
// edges of the range from the events themselves.
func (s *Store) Problems(ctx context.Context, filter api.Filter, limit int) ([]*api.Problem, error) {
	var horizon int64
	if err := s.reader.QueryRowContext(ctx, `SELECT horizon FROM totals`).Scan(&horizon); err != nil {
		return nil, s.explain(err)
	}
	q := searchFor(filter)
	var parts []string
	events := func(index, condition string, bounds ...any) {
		parts = append(parts, fmt.Sprintf(
			`SELECT fingerprint, count, total_ms, start AS first, start AS last, rank FROM events INDEXED BY %s WHERE %s AND %s`,
			index, q.match, fmt.Sprintf(condition, bounds...)))
	}
	tallies := func(span, from, to int64) {
		parts = append(parts, fmt.Sprintf(
			`SELECT fingerprint, count, total_ms, first, last, rank FROM tallies WHERE %s AND span = %d AND start >= %d AND start < %d`,
			q.match, span, from, to))
	}
	if from, to := inner(max(filter.From.UnixMicro(), horizon), filter.To.UnixMicro(), hour); from == to || filter.Loop != "" {
		events(q.index, overlaps)
	} else {
		events(q.index, strings.Replace(overlaps, ":to", "%d", 1), from)
		events(q.index, `start >= %d AND start < :to`, to)
		events("events_ongoing", `NOT ended AND start >= %d AND start < %d`, from, to)
		firstDay, endDay := inner(from, to, day)
		tallies(hour, from, firstDay)
		tallies(day, firstDay, endDay)
		tallies(hour, endDay, to)
	}
	q.bind("limit", limit)
	return selectAll(ctx, s, scanProblem, `
		SELECT fingerprint, n, lost, since, until, brief FROM (
			SELECT fingerprint, sum(count) AS n, sum(total_ms) AS lost, min(first) AS since, max(last) AS until, max(rank) AS worst
			FROM (`+strings.Join(parts, " UNION ALL ")+`) GROUP BY fingerprint ORDER BY lost DESC, fingerprint LIMIT :limit
		) CROSS JOIN bodies ON seq = (SELECT seq FROM events WHERE id = substr(worst, 17)) ORDER BY lost DESC, fingerprint`, q.arguments...)
}

func scanProblem(rows *sql.Rows) (p *api.Problem, err error) {
	var first, last int64
	var body sql.RawBytes
	p = new(api.Problem)
	if err := rows.Scan(&p.Fingerprint, &p.Count, &p.TotalMS, &first, &last, &body); err != nil {
		return nil, err
	}
	p.First, p.Last = time.UnixMicro(first), time.UnixMicro(last)
	p.Worst, err = decode[instrument.Event](body)
	return p, err
}
