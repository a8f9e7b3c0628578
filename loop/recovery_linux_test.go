package loop_test

import (
	"context"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"syscall"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/loop"
)

// runToPanic runs the loop, and logs what it panics with.
func (r *rig) runToPanic() {
	defer func() { r.note(recover()) }()
	r.run()
}

func TestDrainEndsWorkThatRenewsItself(t *testing.T) {
	r := newRig(t, loop.Config{})
	var job func(error)
	job = func(error) { _, _ = r.l.Work(background, nop, job) }
	var post, timer func()
	post = func() { _ = r.l.Post(post) }
	timer = func() {
		if t, err := r.l.Every(ms, func() {}); err == nil {
			t.OnClose(timer)
		}
	}
	job(nil)
	post()
	timer()
	check(r.l.Drain(5*ms, r.result("drained")))
	r.run()
	check(r.l.Post(r.noting("usable again")))
	r.run()
	r.saw("drained: context deadline exceeded, usable again")
}

func TestDrainWaitsForWhatPostsAndCloseCallbacksStart(t *testing.T) {
	r := newRig(t, loop.Config{})
	save := func() { must(r.l.Work(background, nop, r.result("saved"))) }
	check(r.l.Post(save))
	conn, _ := r.connection()
	conn.OnClose(save)
	must(r.l.After(20*ms, conn.Close))
	check(r.l.Drain(time.Minute, r.result("drained")))
	r.run()
	r.saw("saved, saved, drained")
}

func TestCloseDoesNotHideAPanic(t *testing.T) {
	r := newRig(t, loop.Config{})
	r.occupy(1)
	must(r.l.After(0, func() { panic("boom") }))
	r.runToPanic()
	r.is(r.l.Close(), context.DeadlineExceeded)
	r.saw("boom")
}

func TestPanicLosesNoFileEvent(t *testing.T) {
	r := newRig(t, loop.Config{})
	dir := t.TempDir()
	must(r.l.WatchFile(dir, func(e loop.FileEvent) {
		if e.Name == "a" {
			panic("boom")
		}
		r.note(e.Name)
	}))
	for _, name := range []string{"a", "b", "c"} {
		check(os.Mkdir(filepath.Join(dir, name), 0o700))
	}
	r.runToPanic()
	check(r.l.RunNoWait(background))
	r.saw("boom, b, c")
}

func TestPanicStrandsNoSignal(t *testing.T) {
	r := newRig(t, loop.Config{})
	arrived := make(chan os.Signal, 1)
	signal.Notify(arrived, syscall.SIGUSR1, syscall.SIGUSR2)
	defer signal.Stop(arrived)
	must(r.l.Notify(func(sig os.Signal) {
		if sig == syscall.SIGUSR1 {
			panic("boom")
		}
		r.note(sig)
		r.l.Stop()
	}, syscall.SIGUSR1, syscall.SIGUSR2))
	for _, sig := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2} {
		check(syscall.Kill(os.Getpid(), sig))
		<-arrived
	}
	r.runToPanic()
	r.run()
	r.saw("boom, user defined signal 2")
}

func TestReaderLearnsOfAFailedConnect(t *testing.T) {
	r := newRig(t, loop.Config{})
	_, peer := r.connection()
	r.collect(must(r.l.ConnectTCP(peer.LocalAddr().(*net.TCPAddr).AddrPort(), func(error) {})))
	r.run()
	r.collect(must(r.l.ConnectUnix(filepath.Join(t.TempDir(), "none"), func(error) {})))
	r.run()
	r.saw(": connection refused, : no such file or directory")
}

func TestOthersCannotMakeAStreamBlock(t *testing.T) {
	r := newRig(t, loop.Config{})
	_, pipe := r.pipe()
	_, peer := r.connection()
	socket := must(peer.File())
	r.closeLater(socket)
	for _, f := range []*os.File{pipe, socket} {
		first, second := must(r.l.OpenStream(f)), must(r.l.OpenStream(f))
		first.Close()
		check(syscall.SetNonblock(int(f.Fd()), false))
		block := make([]byte, overflow/2)
		check(second.WriteRetained([][]byte{block, block}, nil))
		r.equal("queued", second.Full(), true)
	}
}

func TestDrainWaitsForAChild(t *testing.T) {
	r := newRig(t, loop.Config{})
	must(r.l.Spawn(exec.Command("sleep", "0.02"), loop.Pipes{}, r.result("exit")))
	check(r.l.Drain(patience, r.result("drained")))
	r.run()
	r.saw("exit, drained")
}

func TestResetThatAWriteHeardIsNoEOF(t *testing.T) {
	r := newRig(t, loop.Config{})
	conn, peer := r.connection()
	check(conn.WriteRetained([][]byte{make([]byte, overflow)}, nil))
	check(peer.SetLinger(0))
	check(peer.Close())
	r.run()
	r.collect(conn)
	r.run()
	r.saw(": connection reset by peer")
}

func TestStallUnderOtherProfilerLabelsHasItsStack(t *testing.T) {
	r := newRig(t, loop.Config{})
	notices := r.l.Subscribe(64)
	r.start()
	block, _ := r.hold()
	check(r.l.Post(func() { pprof.Do(background, pprof.Labels("route", "/"), func(context.Context) { block() }) }))
	e := r.eventWhere(notices, func(e *instrument.Event) bool { return e.Cause == instrument.CauseLock })
	r.equal("has a culprit", e.Culprit() != nil, true)
}
