package console

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// sharedPipe returns a pipe whose writing end was made non-blocking behind Go's back.
func sharedPipe(t *testing.T) (r, w *os.File) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		t.Fatal(err)
	}
	r, w = os.NewFile(uintptr(fds[0]), "r"), os.NewFile(uintptr(fds[1]), "w")
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	if err := unix.SetNonblock(fds[1], true); err != nil {
		t.Fatal(err)
	}
	return r, w
}

func TestLongLinesStayWholeInANonBlockingPipe(t *testing.T) {
	const each, length = 20, 100_000
	r, w := sharedPipe(t)
	out, errs := Open(w, w)
	var writers sync.WaitGroup
	for letter, to := range map[string]io.Writer{"a": out.File, "b": errs} {
		writers.Go(func() {
			for range each {
				if _, err := fmt.Fprintln(to, strings.Repeat(letter, length)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	lines := bufio.NewReader(r)
	for i := range 2 * each {
		if line, _ := lines.ReadString('\n'); line != strings.Repeat(line[:1], length)+"\n" {
			t.Fatalf("line %d is torn", i)
		}
	}
	writers.Wait()
	if flags, _ := unix.FcntlInt(w.Fd(), unix.F_GETFL, 0); flags&unix.O_NONBLOCK == 0 {
		t.Error("the pipe was made blocking")
	}
}

func TestEveryLineIsWrittenInOrderOrCounted(t *testing.T) {
	const length, total = 1000, 2 * maxQueued / 1000
	r, w := sharedPipe(t)
	q := newQueue(w)
	for i := range total { // nothing reads yet
		_, _ = fmt.Fprintf(q, "%0*d\n", length-1, i)
	}
	kept := total - int(q.Dropped())
	if kept*length < maxQueued-length || kept*length > maxQueued+1<<20 {
		t.Fatalf("%d bytes were kept", kept*length)
	}
	lines := bufio.NewScanner(r)
	expect := func(prefix string) {
		t.Helper()
		if !lines.Scan() || !strings.HasPrefix(lines.Text(), prefix) {
			t.Fatalf("got %q, want %q", lines.Text(), prefix)
		}
	}
	for i := range kept {
		expect(fmt.Sprintf("%0*d", length-1, i))
	}
	expect(fmt.Sprintf("loopscope: %d lines were dropped", total-kept))
	<-q.Drained()
	_, _ = fmt.Fprintln(q, "again")
	expect("again")
}
