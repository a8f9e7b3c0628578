package e2e

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// longestStall returns the last report of a run's longest stall.
func longestStall(t *testing.T, r rig.Report) instrument.Event {
	t.Helper()
	stalls := r.Latest(instrument.Stall)
	if len(stalls) == 0 {
		t.Fatal("nothing stalled")
	}
	return slices.MaxFunc(stalls, func(a, b instrument.Event) int { return cmp.Compare(a.DurationMS, b.DurationMS) })
}

func TestWaitsAreSaidToBeWhatTheyMean(t *testing.T) {
	const lockedDatabase = `
		const { DatabaseSync } = require('node:sqlite');
		const [holder, waiter] = [0, 1].map(() => new DatabaseSync(process.argv[1]));
		holder.exec('create table orders (id); begin immediate');
		waiter.exec('pragma busy_timeout = 500');
		setTimeout(function saveOrder() { try { waiter.exec('insert into orders values (1)'); } catch {} }, 500);
		setTimeout(() => {}, 1200);`
	const largeFork = `
		const heap = Array.from({ length: 100 }, () => Buffer.alloc(1e7, 1));
		setTimeout(function convert() {
			for (const end = Date.now() + 400; Date.now() < end;) require('node:child_process').spawn('true');
		}, 500);
		setTimeout(() => heap.length, 1200);`
	for _, c := range []struct {
		program []string
		cause   instrument.Cause
		says    string
	}{
		{[]string{rig.Python, "testdata/waits.py", "read_child"}, instrument.CauseChild, "waiting for a child process, called from read_child"},
		{[]string{rig.Python, "testdata/waits.py", "save_order"}, instrument.CauseLock, "locked SQLite database, called from save_order"},
		{[]string{rig.Tool(t, "node26/bin/node"), "-e", lockedDatabase, t.TempDir() + "/orders.db"}, instrument.CauseLock, "locked SQLite database, called from saveOrder"},
		{[]string{"node", "-e", largeFork}, instrument.CauseChild, "copying a process of 1.0 GB to start a child, called from convert"},
	} {
		r, _ := rig.Run(t, c.program...)
		if e := longestStall(t, r); e.Cause != c.cause || !strings.Contains(e.Summary, c.says) {
			t.Errorf("%s: %s, want %s", e.Cause, e.Summary, c.says)
		}
	}
}

func TestRedisNamesItsCommand(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "redis.sock")
	server := rig.Start(t, rig.Command("redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--enable-debug-command", "yes"))
	server.Await("Server initialized")
	l := watch(t, server.PID())
	l.Await("is running")
	for want, command := range map[string][]string{
		"DEBUG": {"debug", "sleep", "0.3"},
		"EVAL":  {"eval", "for i = 1, 500000 do redis.call('incr', 'n') end", "0"},
	} {
		rig.Output(t, append([]string{"redis-cli", "-s", socket}, command...)...)
		l.AwaitEvent(want, func(e instrument.Event) bool {
			return e.State == instrument.Ended && e.Command == want && strings.Contains(e.Summary, " serving "+want)
		})
	}
}

func TestPreemptedStallSaysWhereItWasRunning(t *testing.T) {
	for range 3 {
		rig.Start(t, rig.Command("taskset", "-c", "0", "sh", "-c", "while :; do :; done"))
	}
	l, p := runScript(t, "taskset", "-c", "0", "node", "testdata/puppet.js")
	e := awaitStall(t, l, p.do("cpu 300"))
	if e.Cause != instrument.CausePreempted || !strings.Contains(e.Summary, " at puppet.js:") {
		t.Error(e.Summary)
	}
}
