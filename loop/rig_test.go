package loop_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/loop"
	"github.com/loopscope/loopscope/loop/internal/poller"
)

const (
	ms = time.Millisecond
	// patience is how long a test waits for what should take a moment.
	patience = 30 * time.Second
)

var (
	background = context.Background()
	loopback   = netip.MustParseAddrPort("127.0.0.1:0")
)

// check panics on an error, which unlike t.Fatal is right on any goroutine.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// rig is a loop under test, with a log of what its callbacks saw.
type rig struct {
	*testing.T
	l   *loop.Loop
	log []string
}

// newRig returns a loop that is closed after the test, which must then leave no descriptor or goroutine.
func newRig(t *testing.T, config loop.Config) *rig {
	descriptors, goroutines := openDescriptors(), loopGoroutines()
	r := &rig{T: t, l: must(loop.New(config))}
	t.Cleanup(func() {
		check(r.l.Close())
		r.await("descriptors and goroutines to be released", func() bool {
			return openDescriptors() <= descriptors && loopGoroutines() <= goroutines
		})
	})
	return r
}

// each runs a test on both pollers.
func each(t *testing.T, test func(r *rig)) {
	t.Run("native", func(t *testing.T) { test(newRig(t, loop.Config{})) })
	t.Run("poll", func(t *testing.T) {
		loop.UsePoller(t, poller.NewPoll)
		test(newRig(t, loop.Config{}))
	})
}

func openDescriptors() int { return len(must(os.ReadDir("/dev/fd"))) }

func loopGoroutines() int {
	stacks := make([]byte, 1<<20)
	all := string(stacks[:runtime.Stack(stacks, true)])
	return strings.Count(all, "created by github.com/loopscope/loopscope/loop") + strings.Count(all, "created by sync.")
}

func (r *rig) await(what string, condition func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(ms) {
		if time.Now().After(deadline) {
			r.Fatal("gave up waiting for " + what)
		}
	}
}

// run runs the loop until it returns by itself.
func (r *rig) run() {
	r.Helper()
	ctx, cancel := context.WithTimeout(background, patience)
	defer cancel()
	if err := r.l.Run(ctx); err != nil {
		var handles []string
		for h := range r.l.Handles() {
			handles = append(handles, h.String())
		}
		r.Fatalf("run: %v; logged %q; handles: %q", err, r.log, handles)
	}
}

// start runs the loop on another goroutine, until the test ends or stop is called.
func (r *rig) start() (stop func()) {
	must(r.l.NewAsync(func() {}))
	ctx, cancel := context.WithCancel(background)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		r.is(r.l.Run(ctx), context.Canceled)
	}()
	stop = func() { cancel(); <-ended }
	r.Cleanup(stop)
	return stop
}

// simulate gives the loop a clock that moves only when it waits, or the test moves it. Waits are logged.
func (r *rig) simulate() (now *time.Duration) {
	now = new(time.Duration)
	r.l.Simulate(func() time.Duration { return *now }, func(timeout int) {
		r.note("wait ", timeout)
		*now += time.Duration(timeout) * ms
	})
	return now
}

func (r *rig) note(what ...any) { r.log = append(r.log, fmt.Sprint(what...)) }

// noting returns a callback that logs a word.
func (r *rig) noting(word string) func() { return func() { r.note(word) } }

// result returns a callback that logs a word, and the innermost error if there is one.
func (r *rig) result(word string) func(error) {
	return func(err error) {
		for errors.Unwrap(err) != nil {
			err = errors.Unwrap(err)
		}
		if err != nil {
			r.note(word, ": ", err)
		} else {
			r.note(word)
		}
	}
}

// saw checks the log, whose entries are joined by commas, and empties it.
func (r *rig) saw(want string) {
	r.Helper()
	if got := strings.Join(r.log, ", "); got != want {
		r.Errorf("\n got: %s\nwant: %s", got, want)
	}
	r.log = nil
}

func (r *rig) is(err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Errorf("got error %v, want %v", err, want)
	}
}

// equal compares by how the values print.
func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Errorf("%s: got %.300v, want %.300v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// closeLater closes c after the test, unless the test has.
func (r *rig) closeLater(c io.Closer) { r.Cleanup(func() { _ = c.Close() }) }

// connection returns the two ends of a TCP connection: the loop's, and a blocking one.
func (r *rig) connection() (*loop.Stream, *net.TCPConn) {
	listener := must(net.Listen("tcp", loopback.String()))
	defer func() { check(listener.Close()) }()
	peer := must(net.Dial("tcp", listener.Addr().String()))
	check(peer.SetDeadline(time.Now().Add(patience)))
	r.closeLater(peer)
	return must(r.l.Adopt(must(listener.Accept()))), peer.(*net.TCPConn)
}

// collect reads a stream to its end, logs what it read and how that ended, and closes the stream.
func (r *rig) collect(s *loop.Stream) {
	var all []byte
	check(s.Read(func(data []byte, err error) {
		if all = append(all, data...); err != nil {
			r.result(string(all))(err)
			s.Close()
		}
	}))
}

func echo(conn *loop.Stream, err error) {
	check(err)
	conn.Throttle(conn)
	check(conn.Read(func(data []byte, err error) {
		if err != nil || conn.Write(data, nil) != nil {
			conn.End()
		}
	}))
}

func second[T any](_ T, err error) error { return err }

func TestMain(m *testing.M) {
	// Go's own poller opens its descriptors at first use, which is no test's leak.
	check(must(net.Listen("tcp", loopback.String())).Close())
	if name := os.Getenv(childVariable); name != "" {
		children[name]()
		return
	}
	m.Run()
}

const childVariable = "LOOP_TEST_CHILD"

// children are programs that tests run in a process of their own.
var children = map[string]func(){
	"panicking job": func() {
		l := must(loop.New(loop.Config{}))
		must(l.Work(background, func() error { panic("boom in a job") }, nil))
		check(l.Run(background))
	},
}

func (r *rig) pipe() (read, write *os.File) {
	read, write, err := os.Pipe()
	check(err)
	r.closeLater(read)
	r.closeLater(write)
	return read, write
}
