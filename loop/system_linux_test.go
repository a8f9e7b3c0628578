package loop_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/loop"
)

func TestWatch(t *testing.T) {
	each(t, func(r *rig) {
		read, write := r.pipe()
		w := must(r.l.Watch(int(read.Fd()), loop.Readable, func(events loop.Events) {
			r.note(events&loop.Readable != 0, events&loop.HungUp != 0)
		}))
		if err := second(r.l.Watch(int(read.Fd()), loop.Readable, func(loop.Events) {})); !strings.Contains(fmt.Sprint(err), "already watched") {
			r.Errorf("a second watch: %v", err)
		}
		r.is(second(r.l.Watch(-1, loop.Readable, func(loop.Events) {})), syscall.EBADF)
		check(r.l.RunNoWait(background))
		r.saw("")
		must(write.WriteString("x"))
		check(r.l.RunOnce(background))
		check(write.Close())
		check(r.l.RunOnce(background))
		r.saw("true false, true true")
		check(w.Set(0))
		r.run()
		r.saw("")
	})
}

func TestReusedDescriptorGetsNoStaleEvent(t *testing.T) {
	each(t, func(r *rig) {
		quiet, _ := r.pipe()
		var fds [2]int
		var watches [2]*loop.Watch
		for i := range fds {
			read, write := r.pipe()
			must(write.WriteString("x"))
			fds[i] = int(read.Fd())
			watches[i] = must(r.l.Watch(fds[i], loop.Readable, func(loop.Events) {
				r.note("first")
				watches[1-i].Close()
				check(unix.Dup2(int(quiet.Fd()), fds[1-i]))
				must(r.l.Watch(fds[1-i], loop.Readable, func(loop.Events) { r.note("stale") }))
			}))
		}
		check(r.l.RunOnce(background))
		r.saw("first")
		check(r.l.Close())
	})
}

func TestOutOfDescriptors(t *testing.T) {
	each(t, func(r *rig) {
		listener := must(r.l.ListenTCP(loopback, loop.ListenOptions{}, func(_ *loop.Stream, err error) { r.result("accept")(err) }))
		dial := func() net.Conn {
			conn := must(net.Dial("tcp", listener.LocalAddr().String()))
			r.closeLater(conn)
			check(conn.SetDeadline(time.Now().Add(patience)))
			return conn
		}
		clients := []net.Conn{dial(), dial(), dial()}

		var limit syscall.Rlimit
		check(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
		check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 128, Max: limit.Max}))
		var hoard []int
		for fd, err := syscall.Dup(2); err == nil; fd, err = syscall.Dup(2) {
			hoard = append(hoard, fd)
		}
		r.is(second(loop.New(loop.Config{})), syscall.EMFILE)
		check(r.l.RunOnce(background))
		check(r.l.RunNoWait(background))
		for _, fd := range hoard {
			check(syscall.Close(fd))
		}
		check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
		r.saw("accept: too many open files")

		// If another thread took the spare descriptor, the listener paused, and has shed nothing.
		paused := r.l.Snapshot().Handles["timer"] > 0
		for _, client := range clients {
			if !paused {
				r.is(second(client.Read(make([]byte, 1))), io.EOF)
			}
		}
		dial()
		for len(r.log) == 0 {
			check(r.l.RunOnce(background))
		}
		r.equal("afterwards", r.log[0], "accept")
	})
}

func TestInterruptedWaitIsResumed(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2)) // with one, no signal ends a wait
	each(t, func(r *rig) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		thread := unix.Gettid()
		must(r.l.After(time.Hour, doze))
		go func() {
			for r.l.Snapshot().Poll.BySignal < 3 {
				check(unix.Tgkill(os.Getpid(), thread, unix.SIGURG))
				time.Sleep(ms)
			}
			check(r.l.Post(r.noting("posted")))
		}()
		check(r.l.RunOnce(background))
		r.saw("posted")
		r.equal("iterations", r.l.Snapshot().Iterations, 1)
	})
}

func TestSignalsAreSharedWithTheProgram(t *testing.T) {
	each(t, func(r *rig) {
		theirs := make(chan os.Signal, 1)
		signal.Notify(theirs, syscall.SIGUSR1)
		defer signal.Stop(theirs)
		for range 2 {
			var s *loop.Signal
			s = must(r.l.Notify(func(sig os.Signal) { r.note(sig); s.Close() }, syscall.SIGUSR1))
		}
		check(syscall.Kill(os.Getpid(), syscall.SIGUSR1))
		r.run()
		r.saw("user defined signal 1, user defined signal 1")
		<-theirs
		check(syscall.Kill(os.Getpid(), syscall.SIGUSR1))
		<-theirs
	})
}

func TestSpawn(t *testing.T) {
	each(t, func(r *rig) {
		theirs := exec.Command("sh", "-c", "exit 7")
		check(theirs.Start())

		var exit error
		cmd := exec.Command("sh", "-c", "tr a-z A-Z; printf oops >&2; exit 3")
		p := must(r.l.Spawn(cmd, loop.Pipes{Stdin: true, Stdout: true, Stderr: true}, func(err error) { exit = err }))
		check(p.Stdin.Write([]byte("shout"), nil))
		p.Stdin.End()
		r.collect(p.Stdout)
		r.run()
		r.collect(p.Stderr)
		r.run()
		r.saw("SHOUT: EOF, oops: EOF")
		r.equal("exit", exit, "exit status 3")
		r.is(p.Signal(os.Kill), os.ErrProcessDone)
		r.equal("the program's own child", theirs.Wait(), "exit status 7")

		check(must(r.l.Spawn(exec.Command("sleep", "60"), loop.Pipes{}, r.result("exit"))).Signal(syscall.SIGTERM))
		r.run()
		r.saw("exit: signal: terminated")
		r.is(second(r.l.Spawn(exec.Command("/no/such/program"), loop.Pipes{Stdout: true}, check)), os.ErrNotExist)
	})
}

func TestChildInheritsNoDescriptor(t *testing.T) {
	each(t, func(r *rig) {
		list := func() string { return string(must(exec.Command("ls", "/dev/fd").Output())) }
		listener := must(r.l.ListenTCP(loopback, loop.ListenOptions{}, func(*loop.Stream, error) { r.l.Stop() }))
		must(r.l.ConnectTCP(listener.LocalAddr(), func(error) {}))
		must(r.l.WatchFile(r.TempDir(), func(loop.FileEvent) {}))
		r.run()
		during := list()
		check(r.l.Close())
		r.equal("descriptors of a child", during, list())
	})
}

func TestPipeStream(t *testing.T) {
	each(t, func(r *rig) {
		read, write := r.pipe()
		fd := write.Fd() // makes it blocking
		s := must(r.l.OpenStream(write))
		check(s.Write(make([]byte, 1<<20), r.result("write")))
		check(read.Close())
		r.run()
		r.saw("write: broken pipe")
		s.Close()
		r.equal("non-blocking after Close", must(unix.FcntlInt(fd, unix.F_GETFL, 0))&unix.O_NONBLOCK, 0)

		file := must(os.Open("doc.go"))
		r.closeLater(file)
		r.equal("a regular file", second(r.l.OpenStream(file)), "open stream on doc.go: it is not a pipe, a terminal or a socket")
	})
}

func TestTerminal(t *testing.T) {
	each(t, func(r *rig) {
		master := must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
		r.closeLater(master)
		fd := int(master.Fd())
		check(errors.Join(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0), unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80})))
		terminal := must(os.OpenFile(fmt.Sprint("/dev/pts/", must(unix.IoctlGetUint32(fd, unix.TIOCGPTN))), os.O_RDWR|unix.O_NOCTTY, 0))
		r.closeLater(terminal)
		shared := terminal.Fd()

		s := must(r.l.OpenStream(terminal))
		r.equal("the shell's descriptor is non-blocking", must(unix.FcntlInt(shared, unix.F_GETFL, 0))&unix.O_NONBLOCK, 0)
		r.note(s.Kind())
		r.note(s.WindowSize())
		check(s.SetRaw(true))
		must(master.WriteString("k")) // with no newline, only a raw terminal passes it on
		check(s.Read(func(data []byte, _ error) {
			r.note(string(data))
			check(s.Write([]byte("bye"), nil))
			s.End()
		}))
		r.run()
		r.equal("restored", must(unix.IoctlGetTermios(int(shared), unix.TCGETS)).Lflag&unix.ICANON != 0, true)
		check(terminal.Close())
		r.collect(must(r.l.OpenStream(master)))
		r.run()
		r.saw("tty, 80 24 <nil>, k, bye: EOF")
	})
}

func TestWatchFile(t *testing.T) {
	each(t, func(r *rig) {
		dir := r.TempDir()
		note := func(e loop.FileEvent) { r.note(e) }
		first, again := must(r.l.WatchFile(dir, note)), must(r.l.WatchFile(dir, note))
		check(os.Mkdir(filepath.Join(dir, "sub"), 0o700))
		check(r.l.RunOnce(background))
		r.saw("{sub true false false}, {sub true false false}")

		first.Close()
		path := filepath.Join(dir, "a b")
		check(os.WriteFile(path, []byte("x"), 0o600))
		check(r.l.RunOnce(background))
		r.saw("{a b true false false}, {a b false true false}")

		must(r.l.WatchFile(path, note))
		again.Close()
		check(os.Chmod(path, 0o400))
		check(r.l.RunOnce(background))
		r.saw("{a b false true false}")
		r.is(second(r.l.WatchFile(filepath.Join(dir, "none"), note)), os.ErrNotExist)
	})
}

func TestPanicInJobEndsTheProgram(t *testing.T) {
	child := exec.Command(must(os.Executable()))
	child.Env = []string{childVariable + "=panicking job"}
	if out, err := child.CombinedOutput(); err == nil || !strings.Contains(string(out), "panic: boom in a job") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestBlockedLoopHoldsUpNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	each(t, func(r *rig) {
		r.start()
		for range 5 {
			done := make(chan error)
			check(r.l.Post(func() {
				must(r.l.Work(background, func() error { runtime.GC(); return nil }, func(err error) { done <- err }))
			}))
			check(<-done)
		}
		fired := make(chan struct{})
		check(r.l.Post(func() { must(r.l.After(2*ms, func() { close(fired) })) }))
		<-fired
	})

	newRig(t, loop.Config{}).start()
	(&rig{T: t}).await("the loop to wait in Go's poller", func() bool {
		stacks := make([]byte, 1<<20)
		return strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "internal/poll.(*FD).RawRead")
	})
}
