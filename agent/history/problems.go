package history

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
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

// Problems implements [timeline.History].
func (s *Store) Problems(ctx context.Context, filter timeline.Filter, limit int) ([]*timeline.Problem, error) {
	var horizon int64
	var mostEvents int
	err := s.reader.QueryRowContext(ctx, `SELECT horizon, ifnull((SELECT max(seq) FROM events) - (SELECT min(seq) FROM events) + 1, 0) FROM totals`).
		Scan(&horizon, &mostEvents)
	if err != nil {
		return nil, s.explain(err)
	}
	q := searchFor(filter)
	rows, tooMany := q.talliedRows(filter, horizon), false
	if mostEvents > s.largestSort {
		err = s.reader.QueryRowContext(ctx, fmt.Sprintf(`SELECT count(*) FROM (%s LIMIT 1 OFFSET %d)`, rows, s.largestSort), q.arguments...).Scan(&tooMany)
	}
	if err != nil {
		return nil, s.explain(err)
	}
	if tooMany { // this index needs no sort, but all of it is read
		rows = q.eventRows("events_by_fingerprint", overlaps)
	}
	q.bind("limit", limit)
	return selectAll(ctx, s, scanProblem, `
		SELECT fingerprint, n, lost, since, until, brief FROM (
			SELECT fingerprint, sum(count) AS n, sum(total_ms) AS lost, min(first) AS since, max(last) AS until, max(rank) AS worst
			FROM (`+rows+`) GROUP BY fingerprint ORDER BY lost DESC, fingerprint LIMIT :limit
		) CROSS JOIN bodies ON seq = (SELECT seq FROM events WHERE id = substr(worst, 17)) ORDER BY lost DESC, fingerprint`, q.arguments...)
}

// eventRows selects the matching events that meet a condition, each in the form of a tally.
func (q *search) eventRows(index, condition string) string {
	return fmt.Sprintf(`SELECT fingerprint, count, total_ms, start AS first, start AS last, rank FROM events INDEXED BY %s WHERE %s AND %s`,
		index, q.match, condition)
}

// talliedRows selects rows that count each of the filter's events once. Whole days and hours
// come from their tallies, and only the edges of the range from the events themselves.
func (q *search) talliedRows(filter timeline.Filter, horizon int64) string {
	from, to := inner(max(filter.From.UnixMicro(), horizon), filter.To.UnixMicro(), hour)
	if from == to || filter.Loop != "" {
		return q.eventRows(q.index, overlaps)
	}
	tallies := func(span, from, to int64) string {
		return fmt.Sprintf(`SELECT fingerprint, count, total_ms, first, last, rank FROM tallies WHERE %s AND span = %d AND start >= %d AND start < %d`,
			q.match, span, from, to)
	}
	firstDay, endDay := inner(from, to, day)
	return strings.Join([]string{
		q.eventRows(q.index, strings.Replace(overlaps, ":to", fmt.Sprint(from), 1)),
		q.eventRows(q.index, fmt.Sprintf(`start >= %d AND start < :to`, to)),
		q.eventRows("events_ongoing", fmt.Sprintf(`NOT ended AND start >= %d AND start < %d`, from, to)),
		tallies(hour, from, firstDay), tallies(day, firstDay, endDay), tallies(hour, endDay, to),
	}, " UNION ALL ")
}

func scanProblem(rows *sql.Rows) (p *timeline.Problem, err error) {
	var first, last int64
	var body sql.RawBytes
	p = new(timeline.Problem)
	if err := rows.Scan(&p.Fingerprint, &p.Count, &p.TotalMS, &first, &last, &body); err != nil {
		return nil, err
	}
	p.First, p.Last = time.UnixMicro(first), time.UnixMicro(last)
	worst, err := decode[instrument.Event](body)
	p.Worst = &worst
	return p, err
}
