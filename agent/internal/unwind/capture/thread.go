// Package capture takes a thread's registers and the top of its stack, with no signal and no
// ptrace stop: by a perf sample if it runs, and from what the kernel has saved if it is blocked.
package capture

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/agent/internal/unwind/cfi"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
)

const (
	stackSize = 32 << 10
	// patience is how long a runnable thread is given to run.
	patience = 20 * time.Millisecond
	// linger is how long a perf event outlives its last sample. Even disabled, it adds to the
	// cost of the thread's context switches.
	linger = time.Second
)

// ErrNoCPU says that a thread was runnable but did not run in time.
var ErrNoCPU = errors.New("the thread is ready to run but got no CPU")

// Snapshot is a thread at one moment.
type Snapshot struct {
	Registers cfi.Registers
	// Stack holds the bytes from the stack pointer up, as far as they were taken.
	Stack   []byte
	Blocked bool
	// Syscall is the call that a blocked thread is in, or nil.
	Syscall *Syscall
}

// Syscall is a system call in progress.
type Syscall struct {
	Number int
	Args   [6]uint64
}

// Kernel holds what all captures share. The zero value is ready for concurrent use.
type Kernel struct {
	once       sync.Once
	iterator   *ebpf.Program
	dummyEvent *os.File
}

// Warm does the slow part of the first capture.
func (k *Kernel) Warm() {
	k.once.Do(func() {
		// The host's first per-task perf event waits out an RCU grace period. While this one
		// exists, no other is the first.
		if fd, err := openEvent(os.Getpid(), unix.PerfEventAttr{Config: unix.PERF_COUNT_SW_DUMMY}); err == nil {
			k.dummyEvent = os.NewFile(uintptr(fd), "perf event")
		}
		k.iterator, _ = loadSavedRegisters() // without it, the walk works out what it can
	})
}

// Close releases the kernel's objects.
func (k *Kernel) Close() error {
	k.once.Do(func() {})
	if k.dummyEvent != nil {
		_ = k.dummyEvent.Close() // never used
	}
	return k.iterator.Close()
}

// Thread captures one thread.
type Thread struct {
	kernel   *Kernel
	pid, tid int

	mu     sync.Mutex
	state  *os.File // bound to the thread, not to its reusable id
	perf   *perfEvent
	idle   *time.Timer
	closed bool
}

// Thread prepares to capture a thread. It opens nothing yet.
func (k *Kernel) Thread(pid, tid int) *Thread { return &Thread{kernel: k, pid: pid, tid: tid} }

// Capture fills s, reusing its Stack. It returns [ErrNoCPU] if the thread neither runs nor blocks in time.
func (t *Thread) Capture(s *Snapshot) (err error) {
	if Arch == nil {
		return errors.ErrUnsupported
	}
	t.kernel.Warm()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return os.ErrClosed
	}
	if t.state == nil {
		t.state, err = os.Open(fmt.Sprintf("/proc/%d/task/%d/syscall", t.pid, t.tid))
		if err != nil {
			return err
		}
	}
	if cap(s.Stack) < stackSize {
		s.Stack = make([]byte, stackSize)
	}

	armed := false
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		state, err := t.readState()
		if err != nil {
			return err
		}
		if state != "running" {
			if steady := t.takeBlocked(s, state); steady {
				return nil
			}
			continue
		}
		if !armed {
			if err := t.arm(); err != nil {
				return err
			}
			defer t.perf.disarm()
			armed = true
		}
		s.Blocked, s.Syscall = false, nil
		if got, err := t.perf.await(s, 2*time.Millisecond); got || err != nil {
			return err
		}
	}
	return ErrNoCPU
}

// readState returns the text of the thread's syscall file in /proc, or an error if it has exited.
func (t *Thread) readState() (string, error) {
	var buffer [256]byte
	n, err := unix.Pread(int(t.state.Fd()), buffer[:], 0)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", t.state.Name(), err)
	}
	state := strings.TrimSpace(string(buffer[:n]))
	if strings.HasSuffix(state, " 0x0 0x0") {
		return "", os.ErrProcessDone
	}
	return state, nil
}

// arm asks for one sample of the running thread. The perf event closes itself once it has lingered.
func (t *Thread) arm() (err error) {
	if t.perf == nil {
		t.perf, err = openPerf(t.tid)
		if err != nil {
			return err
		}
		t.idle = time.AfterFunc(linger, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			_ = t.closePerf() // nobody to tell
		})
	}
	t.idle.Reset(linger)
	return t.perf.arm()
}

// takeBlocked takes a thread whose state reads "number arguments... sp pc", or "-1 sp pc" outside a
// system call. It reports false if the thread moved on meanwhile.
func (t *Thread) takeBlocked(s *Snapshot, state string) bool {
	var numbers []uint64
	for field := range strings.FieldsSeq(state) {
		n, _ := strconv.ParseUint(field, 0, 64) // only -1 fails
		numbers = append(numbers, n)
	}
	if len(numbers) < 3 {
		return false
	}
	s.Blocked, s.Syscall = true, nil
	if len(numbers) == 9 {
		s.Syscall = &Syscall{Number: int(numbers[0]), Args: [6]uint64(numbers[1:7])}
	}
	sp, pc := numbers[len(numbers)-2], numbers[len(numbers)-1]
	s.Registers = cfi.Registers{PC: pc}
	s.Registers.Set(Arch.SP, sp)
	if t.kernel.iterator != nil {
		if regs, ok := savedRegisters(t.kernel.iterator, t.tid); ok {
			if savedSP, _ := regs.Get(Arch.SP); regs.PC != pc || savedSP != sp {
				return false
			}
			s.Registers = regs
		}
	}
	n, _ := target.Memory(t.tid).ReadAt(s.Stack[:stackSize], int64(sp)) // short at the stack's end
	s.Stack = s.Stack[:n]
	after, _ := t.readState()
	return after == state
}

func (t *Thread) closePerf() error {
	perf := t.perf
	if perf == nil {
		return nil
	}
	t.perf = nil
	t.idle.Stop()
	return perf.close()
}

// Close releases the thread's descriptors.
func (t *Thread) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state != nil && !t.closed {
		_ = t.state.Close() // only read
	}
	t.closed = true
	return t.closePerf()
}
