// Package history keeps events and series in an SQLite file, within limits of age and size.
//
// What a Save method has stored survives kill -9. After a power cut the file is intact, and
// may lack its last moments.
package history

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/loopscope/loopscope/internal/timeline"
)

// SmallestSize is the least that Limits.Bytes may be.
const SmallestSize = 4_000_000

const (
	pageSize = 4096
	readers  = 4
)

// Limits bounds a store. Both must be set.
type Limits struct {
	Age time.Duration
	// Bytes covers the file and its write-ahead log.
	Bytes int64
}

// logBytes is the part of the limit that is set aside for the write-ahead log.
func (l Limits) logBytes() int64 { return min(l.Bytes/2, 8<<20) }

func (l Limits) pages() int64 { return (l.Bytes - l.logBytes()) / pageSize }

// Store is a history on disk, for api.Options.History. The server calls its methods but Close.
type Store struct {
	path   string
	limits Limits
	// writer has one connection, and every transaction on it is short.
	writer, reader *sql.DB
	// damage is set once the file is found damaged. Nothing more is then written to it.
	damage atomic.Pointer[error]
	// largestSort is the most rows that one query sorts in memory, at about 200 bytes each.
	largestSort int
}

var _ timeline.History = (*Store)(nil)

func init() {
	sqlite.MustRegisterDeterministicScalarFunction("merge_packed", 2, func(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
		a, _ := args[0].([]byte)
		b, _ := args[1].([]byte)
		return []byte(timeline.MergePacked(a, b)), nil
	})
}

// Open opens or makes the file at path, which only its owner can read. A file that is damaged,
// is another program's or comes from a later version is refused and left as it is. Only one
// store may use a file at a time.
func Open(path string, limits Limits) (_ *Store, err error) {
	if limits.Age <= 0 || limits.Bytes < SmallestSize {
		return nil, fmt.Errorf("open %s: its limits need a positive Age and at least %d Bytes", path, SmallestSize)
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	// SQLite gives its other files the mode of this one.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := file.Close(); err != nil {
		return nil, err
	}

	s := &Store{path: path, limits: limits, largestSort: 1 << 16}
	s.writer = s.connect(1, "synchronous(normal)", "foreign_keys(1)", fmt.Sprintf("max_page_count(%d)", limits.pages()),
		fmt.Sprintf("wal_autocheckpoint(%d)", limits.logBytes()/2/pageSize), fmt.Sprintf("journal_size_limit(%d)", limits.logBytes()/2))
	s.reader = s.connect(readers, "query_only(1)")
	if err := s.migrate(migrations); err != nil {
		return nil, errors.Join(s.explain(err), s.Close())
	}
	return s, nil
}

// connect returns a pool of connections. They keep sorts and statement journals in memory, since
// no folder but the file's own need be writable. So each sort has a bound, and each
// statement within a transaction changes few rows.
func (s *Store) connect(connections int, pragmas ...string) *sql.DB {
	query := url.Values{"_pragma": append(pragmas, "busy_timeout(5000)", "temp_store(memory)")}
	db, _ := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: s.path, RawQuery: query.Encode()}).String()) // the driver is linked in
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db
}

// Close closes the file.
func (s *Store) Close() error {
	return errors.Join(s.reader.Close(), s.writer.Close())
}

// explain adds the remedy to an error of SQLite's, and notes damage.
func (s *Store) explain(err error) error {
	failure, ok := err.(*sqlite.Error) // one that is wrapped has been explained
	if !ok {
		return err
	}
	switch failure.Code() & 0xff {
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
		err = fmt.Errorf("%s is damaged and is left as it is; move it aside and restart: %w", s.path, err)
		s.damage.Store(&err)
		return err
	case sqlite3.SQLITE_FULL:
		return fmt.Errorf("no room for %s; free some disk space: %w", s.path, err)
	}
	return fmt.Errorf("%s: %w", s.path, err)
}

// write runs change in a transaction.
func (s *Store) write(change func(tx *sql.Tx) error) error {
	if damage := s.damage.Load(); damage != nil {
		return *damage
	}
	tx, err := s.writer.Begin()
	if err != nil {
		return s.explain(err)
	}
	if err := change(tx); err != nil {
		_ = tx.Rollback() // SQLite may have done it already
		return s.explain(err)
	}
	return s.explain(tx.Commit())
}

// saveAll stores items a few to a transaction, so that an event never waits long for the writer.
// For each item, row returns the arguments of each statement.
func saveAll[T any](s *Store, items []T, few int, statements []string, row func(T) ([][]any, error)) error {
	for chunk := range slices.Chunk(items, few) {
		if err := s.makeRoom(); err != nil {
			return err
		}
		err := s.write(func(tx *sql.Tx) (err error) {
			prepared := make([]*sql.Stmt, len(statements))
			for i, statement := range statements {
				if prepared[i], err = tx.Prepare(statement); err != nil { // closed with tx
					return err
				}
			}
			for _, item := range chunk {
				arguments, err := row(item)
				for i := 0; i < len(prepared) && err == nil; i++ {
					_, err = prepared[i].Exec(arguments[i]...)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// selectAll returns what scan makes of each row.
func selectAll[T any](ctx context.Context, s *Store, scan func(*sql.Rows) (T, error), query string, arguments ...any) (items []T, err error) {
	rows, err := s.reader.QueryContext(ctx, query, arguments...)
	if err != nil {
		return nil, s.explain(err)
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		item, err := scan(rows)
		if err != nil {
			return nil, s.explain(err)
		}
		items = append(items, item)
	}
	return items, s.explain(rows.Err())
}
