package measure

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Check ends the benchmark on an error. The programs that it has started end with it.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Must is [Check] for a call with a result.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Root returns the folder of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Build runs a compiler in the repository's folder.
func Build(compiler string, arguments ...string) {
	cmd := exec.Command(compiler, arguments...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = Root(), os.Stderr, os.Stderr, append(os.Environ(), "CGO_ENABLED=0")
	Check(cmd.Run())
}

// Loopscope builds the command, and returns its path.
func Loopscope() string {
	path := filepath.Join(Must(os.UserCacheDir()), "loopscope", "bench", "loopscope")
	Build("go", "build", "-o", path, "./cmd/loopscope")
	return path
}

// Program is a program that a benchmark has started.
type Program struct {
	*exec.Cmd
	// Input is its standard input. Lines are its two output streams.
	Input io.Writer
	Lines *bufio.Scanner
}

// Start starts a program on one core, or with a core of -1 on those of the benchmark.
func Start(core int, command ...string) *Program {
	if core >= 0 {
		command = append([]string{"taskset", "-c", strconv.Itoa(core)}, command...)
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p := &Program{Cmd: cmd, Input: Must(cmd.StdinPipe()), Lines: bufio.NewScanner(Must(cmd.StdoutPipe()))}
	cmd.Stderr = cmd.Stdout
	Check(cmd.Start())
	return p
}

// Await reads up to a line that holds the text, and returns what follows the text in it.
func (p *Program) Await(text string) string {
	var passed []string
	for p.Lines.Scan() {
		if _, rest, ok := strings.Cut(p.Lines.Text(), text); ok {
			return strings.TrimSpace(rest)
		}
		passed = append(passed, p.Lines.Text())
	}
	log.Fatalf("%s ended without printing %q: %s", p.Cmd, text, strings.Join(passed, "\n"))
	return ""
}

// Stop ends the program, and waits for that.
func (p *Program) Stop() {
	_ = p.Process.Signal(syscall.SIGTERM) // it may have ended
	for p.Lines.Scan() {
	}
	_ = p.Wait() // its status is the signal
}

// Watched returns the treatment of being watched by loopscope with default settings. It lets
// the agent find its feet for a while first.
func Watched(loopscope string, settle time.Duration) func(pid int) (undo func()) {
	return func(pid int) func() {
		watcher := Start(-1, loopscope, "watch", "--pid", strconv.Itoa(pid))
		watcher.Await("watching")
		time.Sleep(settle)
		return watcher.Stop
	}
}

// Pin keeps the benchmark itself, and what it starts from now on, on one core.
func Pin(core int) {
	var set unix.CPUSet
	set.Set(core)
	for _, task := range Must(os.ReadDir("/proc/self/task")) {
		_ = unix.SchedSetaffinity(Must(strconv.Atoi(task.Name())), &set) // the thread may have ended
	}
}

// FreePort returns a port that is free on loopback.
func FreePort() int {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close() //nolint:errcheck // never used
	return listener.Addr().(*net.TCPAddr).Port
}

// Load keeps one request in flight on each of so many connections to a port on loopback, until
// the server ends. An answer must come in one piece. It returns a count of the answers.
func Load(port, connections int, request string) (done func() uint64) {
	var answers atomic.Uint64
	for range connections {
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		for try := 0; err != nil && try < 500; try++ {
			time.Sleep(10 * time.Millisecond)
			conn, err = net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		}
		Check(err)
		go func() {
			defer conn.Close() //nolint:errcheck // the server has gone
			question, answer := []byte(request), make([]byte, 4096)
			for {
				if _, err := conn.Write(question); err != nil {
					return
				}
				if _, err := conn.Read(answer); err != nil {
					return
				}
				answers.Add(1)
			}
		}()
	}
	return answers.Load
}
