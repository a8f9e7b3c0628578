package history

import (
	"database/sql"
	"fmt"
)

// applicationID marks a file as ours. It reads "loop".
const applicationID = 0x6c6f6f70

// migrations holds, at each index, what takes the schema from that version to the next. One that
// has been released never changes, and testdata/v1 holds a file that every release must read.
// Times are Unix microseconds, except in bins, where they are seconds.
var migrations = []string{`
CREATE TABLE events (
	seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, start INTEGER NOT NULL, length INTEGER NOT NULL, ended INTEGER NOT NULL,
	loop TEXT NOT NULL, service TEXT NOT NULL, fingerprint TEXT NOT NULL, type TEXT NOT NULL, cause TEXT NOT NULL,
	count INTEGER NOT NULL, total_ms REAL NOT NULL, bytes INTEGER NOT NULL,
	-- The greatest rank is the longest event's, and ends with its id.
	rank TEXT AS (printf('%016d%s', length, id))
);
CREATE INDEX events_by_start ON events (start, id);
CREATE INDEX events_by_fingerprint ON events (fingerprint, start);
CREATE INDEX events_by_loop ON events (loop, start);
CREATE INDEX events_by_service ON events (service, start);
CREATE INDEX events_by_cause ON events (cause, start);
CREATE INDEX events_by_type ON events (type, start);
CREATE INDEX events_by_length ON events (length);
CREATE INDEX events_ongoing ON events (start) WHERE NOT ended;

-- Bodies are compressed JSON. An event with nothing bulky has no whole.
CREATE TABLE bodies (seq INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE, brief BLOB NOT NULL, whole BLOB);

-- Tallies sum up the ended events that began in each hour and in each day.
CREATE TABLE tallies (
	span INTEGER, start INTEGER, fingerprint TEXT, service TEXT, type TEXT, cause TEXT,
	count INTEGER, total_ms REAL, first INTEGER, last INTEGER, rank TEXT,
	PRIMARY KEY (span, start, fingerprint)
) WITHOUT ROWID;
CREATE VIEW tallied AS SELECT * FROM events WHERE 0;
CREATE TRIGGER tally INSTEAD OF INSERT ON tallied WHEN new.ended BEGIN
	INSERT INTO tallies
	SELECT column1, new.start - new.start % column1, new.fingerprint, new.service, new.type, new.cause,
		new.count, new.total_ms, new.start, new.start, new.rank
	FROM (VALUES (3600000000), (86400000000)) WHERE true
	ON CONFLICT DO UPDATE SET count = count + excluded.count, total_ms = total_ms + excluded.total_ms,
		first = min(first, excluded.first), last = max(last, excluded.last), rank = max(rank, excluded.rank);
END;

-- Events that began before the horizon may have been deleted, so no tally reaches back past it.
CREATE TABLE totals (horizon INTEGER NOT NULL, event_bytes INTEGER NOT NULL);
INSERT INTO totals VALUES (0, 0);
CREATE TRIGGER event_added AFTER INSERT ON events BEGIN
	UPDATE totals SET event_bytes = event_bytes + new.bytes;
	INSERT INTO tallied SELECT * FROM events WHERE seq = new.seq;
END;
CREATE TRIGGER event_changed AFTER UPDATE ON events BEGIN
	UPDATE totals SET event_bytes = event_bytes + new.bytes - old.bytes;
	INSERT INTO tallied SELECT * FROM events WHERE seq = new.seq;
END;
CREATE TRIGGER event_deleted AFTER DELETE ON events BEGIN
	UPDATE totals SET event_bytes = event_bytes - old.bytes, horizon = max(horizon, old.start + 1);
	DELETE FROM tallies WHERE span IN (3600000000, 86400000000) AND start <= old.start;
END;

CREATE TABLE loops (id TEXT NOT NULL UNIQUE, service TEXT NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL, summary BLOB NOT NULL);
CREATE INDEX loops_by_last ON loops (last);

-- Bins are indexed by time before loop, so that saving all loops' touches a few pages, not one each.
CREATE TABLE bins (step INTEGER NOT NULL, start INTEGER NOT NULL, loop TEXT NOT NULL, point BLOB NOT NULL, UNIQUE (step, start, loop));
`}

// migrate brings the file to the last version. It changes nothing until it knows the file for ours.
func (s *Store) migrate(steps []string) error {
	var owner, version, objects int
	err := s.writer.QueryRow(`SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version`).
		Scan(&owner, &version, &objects)
	switch {
	case err != nil:
		return err
	case owner != applicationID && objects > 0 || version < 0:
		return fmt.Errorf("%s is not loopscope's and is left as it is; move it aside and restart", s.path)
	case version > len(steps):
		return fmt.Errorf("%s is from a later loopscope and is left as it is; upgrade, or move it aside and restart", s.path)
	}
	if objects == 0 {
		_, err = s.writer.Exec(fmt.Sprintf(`PRAGMA page_size = %d; PRAGMA auto_vacuum = incremental; PRAGMA journal_mode = wal`, pageSize))
	}
	for ; version < len(steps) && err == nil; version++ {
		err = s.write(func(tx *sql.Tx) error {
			_, err := tx.Exec(fmt.Sprintf(`%s; PRAGMA application_id = %d; PRAGMA user_version = %d`, steps[version], applicationID, version+1))
			return err
		})
	}
	return err
}
