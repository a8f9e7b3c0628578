package history

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math"
	"time"

	"github.com/loopscope/loopscope/internal/timeline"
)

// Each of these deletes a few of the oldest rows from before a time.
const (
	deleteEvents = `DELETE FROM events WHERE seq IN (SELECT seq FROM events WHERE start < ?1 AND start + length < ?1 ORDER BY start LIMIT 16)`
	deleteLoops  = `DELETE FROM loops WHERE rowid IN (SELECT rowid FROM loops WHERE last < ? ORDER BY last LIMIT 64)`
	deleteBins   = `DELETE FROM bins WHERE rowid IN (SELECT rowid FROM bins WHERE step = ? AND start < ? ORDER BY start LIMIT 256)`
)

// fullAt is the share of the file's pages in use at which the oldest rows make room.
const fullAt = 0.85

func (s *Store) keep(tier timeline.Tier) time.Duration {
	return min(cmp.Or(tier.Keep, s.limits.Age), s.limits.Age)
}

// change runs one statement and reports whether it changed a row. It opens no transaction, so
// SQLite needs no statement journal, however many rows the triggers change.
func (s *Store) change(statement string, arguments ...any) (changed bool, err error) {
	if damage := s.damage.Load(); damage != nil {
		return false, *damage
	}
	result, err := s.writer.Exec(statement, arguments...)
	if err != nil {
		return false, s.explain(err)
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

// Expire implements [timeline.History]. It also shrinks a file that is too large.
func (s *Store) Expire(ctx context.Context, now time.Time) (err error) {
	repeat := func(statement string, arguments ...any) {
		for more := true; more && err == nil; err = cmp.Or(err, ctx.Err()) {
			more, err = s.change(statement, arguments...)
		}
	}
	oldest := now.Add(-s.limits.Age)
	repeat(deleteEvents, oldest.UnixMicro())
	// A watched loop's summary is renewed once in each of the coarsest steps.
	repeat(deleteLoops, oldest.Add(-timeline.Tiers[len(timeline.Tiers)-1].Step).UnixMicro())
	for _, tier := range timeline.Tiers {
		repeat(deleteBins, seconds(tier.Step), now.Add(-s.keep(tier)-tier.Step).Unix())
	}
	if err != nil {
		return err
	}
	if err := s.makeRoom(); err != nil {
		return err
	}
	return s.shrink(ctx)
}

// shrink gives back the pages of a file that was made under a larger limit.
func (s *Store) shrink(ctx context.Context) error {
	for before := int64(math.MaxInt64); ctx.Err() == nil; {
		var allowed int64 // never fewer than the file has
		if err := s.writer.QueryRow(fmt.Sprintf(`PRAGMA max_page_count = %d`, s.limits.pages())).Scan(&allowed); err != nil {
			return s.explain(err)
		}
		if allowed <= s.limits.pages() {
			break
		}
		if allowed == before {
			return fmt.Errorf("%s cannot be shrunk to its size limit; move it aside and restart", s.path)
		}
		before = allowed
		if _, err := s.change(`PRAGMA incremental_vacuum(256)`); err != nil {
			return err
		}
	}
	return nil
}

// makeRoom deletes the oldest rows while the file is full. Events and series may each count on
// half of it, so that neither a storm nor a crowd of loops pushes the other out.
func (s *Store) makeRoom() error {
	full := int64(fullAt * float64(s.limits.pages()*pageSize))
	for deleted := true; deleted; {
		var used, events int64
		err := s.writer.QueryRow(`SELECT (page_count - freelist_count) * ?, event_bytes FROM pragma_page_count, pragma_freelist_count, totals`, pageSize).
			Scan(&used, &events)
		if err != nil || used < full {
			return s.explain(err)
		}
		deleted = false
		if events < full/2 {
			deleted, err = s.trimSeries()
		}
		if !deleted && err == nil {
			deleted, err = s.change(deleteEvents, math.MaxInt64)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// trimSeries deletes from the tier that reaches furthest back for its age limit, so that all of
// them shorten in proportion. Loops go once the coarsest tier has passed them.
func (s *Store) trimSeries() (bool, error) {
	var chosen timeline.Tier
	var oldest sql.NullInt64
	reach := math.Inf(-1)
	for _, tier := range timeline.Tiers {
		if err := s.writer.QueryRow(`SELECT min(start) FROM bins WHERE step = ?`, seconds(tier.Step)).Scan(&oldest); err != nil {
			return false, s.explain(err)
		}
		if r := float64(time.Since(time.Unix(oldest.Int64, 0).Add(tier.Step))) / float64(s.keep(tier)); oldest.Valid && r > reach {
			chosen, reach = tier, r
		}
	}
	passed := int64(math.MaxInt64)
	if oldest.Valid {
		passed = time.Unix(oldest.Int64, 0).UnixMicro()
	}
	deleted, err := s.change(deleteLoops, passed)
	if deleted || err != nil {
		return deleted, err
	}
	return s.change(deleteBins, seconds(chosen.Step), math.MaxInt64)
}
