package probes

import (
	"errors"
	"fmt"
	"io"
	"unsafe"

	"github.com/cilium/ebpf/ringbuf"
)

// NoticeKind says what happened to a loop.
type NoticeKind uint32

// The kinds of notice.
const (
	// Found says that a thread has taken a slot.
	Found = NoticeKind(bpfNoticeKindFOUND)
	// LongStretch says that a stretch over the threshold has ended with a poll.
	LongStretch = NoticeKind(bpfNoticeKindLONG_STRETCH)
	// LastStretch says that one has ended with its loop. It may be work done after the last turn.
	LastStretch = NoticeKind(bpfNoticeKindLAST_STRETCH)
	// Gone says that the thread has exited or run another program. Its slot stays readable
	// until it is released.
	Gone = NoticeKind(bpfNoticeKindENDED)
	// Opened says that a thread which runs no loop has opened a poller. It has no Key.
	Opened = NoticeKind(bpfNoticeKindOPENED)
)

// Notice is news of one loop.
type Notice struct {
	Kind NoticeKind
	Key  Key
	// Stretch is set for LongStretch and LastStretch.
	Stretch Stretch
	// Poller is set for Opened.
	Poller NewPoller
}

// NewPoller is a poller that has just been opened.
type NewPoller struct {
	PID, TID, FD int
	Opened       Time
}

// Next waits for a notice. After [Probes.Drain] it returns those already sent, and then io.EOF.
func (p *Probes) Next() (Notice, error) {
	record, err := p.notices.Read()
	if errors.Is(err, ringbuf.ErrFlushed) {
		return Notice{}, io.EOF
	}
	if err != nil {
		return Notice{}, fmt.Errorf("read notice: %w", err)
	}
	var raw bpfNotice
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&raw)), unsafe.Sizeof(raw)), record.RawSample)

	if NoticeKind(raw.Kind) == Opened {
		return Notice{Kind: Opened, Poller: NewPoller{int(raw.Pid), int(raw.Tid), int(raw.Fd), Time(raw.Start)}}, nil
	}
	notice := Notice{Kind: NoticeKind(raw.Kind), Key: Key{raw.Slot, raw.Generation}}
	if notice.Kind == LongStretch || notice.Kind == LastStretch {
		notice.Stretch = Stretch{Start: Time(raw.Start), End: Time(raw.End), BeforeAttach: raw.BeforeAttach != 0}
		notice.Stretch.Usage = offCPU(raw.OffCpu).usage(notice.Stretch.Length(), &p.slots.all[raw.Slot].Syscalls)
	}
	return notice, nil
}

// Drain makes [Probes.Next] stop waiting.
func (p *Probes) Drain() error { return p.notices.Flush() }
