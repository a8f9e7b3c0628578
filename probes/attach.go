package probes

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Mechanism is how the probes see the epoll calls.
type Mechanism string

// Fentry costs other syscalls nothing. Tracepoints put every syscall on the kernel's traced path.
const (
	Fentry      Mechanism = "fentry"
	Tracepoints Mechanism = "tracepoints"
)

// Mechanism returns how the probes are attached.
func (p *Probes) Mechanism() Mechanism { return p.mechanism }

// NoFentry returns why the kernel refused fentry, if it did.
func (p *Probes) NoFentry() error { return p.noFentry }

// attachPolls tries fentry, and takes the tracepoints if the kernel refuses any part of that.
func (p *Probes) attachPolls(spec *ebpf.CollectionSpec, types *btf.Cache, onlyTracepoints bool) error {
	try := func(mechanism Mechanism, attach func(*ebpf.Collection) ([]io.Closer, error), prefixes ...string) error {
		objects, err := load(spec, p.objects.Maps, types, prefixes...)
		if err != nil {
			return err
		}
		defer objects.Close() // the links keep the programs
		links, err := attach(objects)
		p.links, p.mechanism = append(p.links, links...), mechanism
		return err
	}
	attachFentry := func(objects *ebpf.Collection) ([]io.Closer, error) { return attachAll(objects, "") }
	if !onlyTracepoints {
		if p.noFentry = try(Fentry, attachFentry, "fentry_", "fexit_"); p.noFentry == nil {
			return nil
		}
	}
	return try(Tracepoints, attachTracepoints, "trace_")
}

// CountTransfers has [Pulse.Transfers] counted until the result is closed. Meanwhile, every
// syscall on the host costs more. Only one count can be open.
func (p *Probes) CountTransfers() (io.Closer, error) {
	return link.AttachTracing(link.TracingOptions{Program: p.objects.Programs[bpfProgCountTransfer]})
}

// attachAll attaches all the BTF-typed programs with the prefix, or none.
func attachAll(objects *ebpf.Collection, prefix string) (links []io.Closer, err error) {
	for name, program := range objects.Programs {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		l, err := link.AttachTracing(link.TracingOptions{Program: program})
		if err != nil {
			return nil, errors.Join(fmt.Errorf("attach %s: %w", name, err), CloseAll(links))
		}
		links = append(links, l)
	}
	return links, nil
}

func attachTracepoints(objects *ebpf.Collection) (links []io.Closer, err error) {
	tracefs, err := openTracefs()
	if err != nil {
		return nil, err
	}
	defer tracefs.Close() //nolint:errcheck // only read

	programs := map[string]string{"sys_exit_epoll_create1": bpfProgTraceOpen, "sys_enter_close": bpfProgTraceClose}
	for call, program := range epollCalls() {
		programs["sys_enter_"+call], programs["sys_exit_"+call] = program, bpfProgTraceReturn
	}
	for event, program := range programs {
		l, err := attachTracepoint(tracefs, event, objects.Programs[program])
		if err != nil {
			return nil, errors.Join(fmt.Errorf("attach tracepoint %s: %w", event, err), CloseAll(links))
		}
		links = append(links, l)
	}
	return links, nil
}

// attachTracepoint does what link.Tracepoint does, for a tracefs that has no path.
func attachTracepoint(tracefs *os.File, event string, program *ebpf.Program) (io.Closer, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/self/fd/%d/events/syscalls/%s/id", tracefs.Fd(), event))
	if err != nil {
		return nil, err
	}
	id, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return nil, err
	}
	// The event stays disabled: the program runs on every CPU all the same, and nothing is recorded.
	attr := unix.PerfEventAttr{Type: unix.PERF_TYPE_TRACEPOINT, Config: id, Bits: unix.PerfBitDisabled}
	attr.Size = uint32(unsafe.Sizeof(attr))
	fd, err := unix.PerfEventOpen(&attr, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("perf_event_open", err)
	}
	file := os.NewFile(uintptr(fd), event)
	if err := unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_SET_BPF, program.FD()); err != nil {
		return nil, errors.Join(os.NewSyscallError("ioctl", err), file.Close())
	}
	return file, nil
}

// errNoTracefs marks a failure to reach tracefs.
var errNoTracefs = errors.New("tracefs is not mounted and could not be opened privately")

// openTracefs opens the host's tracefs. Where there is none, it makes a mount that is attached
// nowhere: no other process can see it, and it goes when it is closed.
func openTracefs() (*os.File, error) {
	for _, path := range []string{"/sys/kernel/tracing", "/sys/kernel/debug/tracing"} {
		var fs unix.Statfs_t
		if unix.Statfs(path, &fs) == nil && fs.Type == unix.TRACEFS_MAGIC {
			return os.Open(path)
		}
	}
	context, err := unix.Fsopen("tracefs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoTracefs, err)
	}
	defer unix.Close(context) //nolint:errcheck // holds no data
	if err := unix.FsconfigCreate(context); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoTracefs, err)
	}
	mount, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_RDONLY)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoTracefs, err)
	}
	return os.NewFile(uintptr(mount), "tracefs"), nil
}
