package record

import "github.com/loopscope/loopscope/instrument"

// Kind is a kind of request or handle.
type Kind uint8

// The kinds: pool jobs, other requests, and from Timer on, handles.
const (
	Work Kind = iota
	FS
	DNS
	Random

	Post
	Connect
	Write
	Shutdown
	Send

	Timer
	Idle
	Prepare
	Check
	Async
	TCP
	Pipe
	TTY
	Listener
	UDP
	Poll
	Signal
	Process
	FSEvent

	// Kinds is the length of an array indexed by Kind, and JobKinds that of one for pool jobs.
	Kinds    = int(FSEvent) + 1
	JobKinds = int(Post)
)

var kindNames = [Kinds]string{
	string(instrument.JobWork), string(instrument.JobFS), string(instrument.JobDNS), string(instrument.JobRandom),
	"post", "connect", "write", "shutdown", "send",
	"timer", "idle", "prepare", "check", "async", "tcp", "pipe", "tty", "listener", "udp", "poll", "signal", "process", "fs_event",
}

func (k Kind) String() string { return kindNames[k] }

// Job returns the model's name for a kind of pool job.
func (k Kind) Job() instrument.JobKind { return instrument.JobKind(k.String()) }

// Reason is the rule that chose a poll timeout.
type Reason uint8

// The rules, in the order in which they are tried. All but the last two give a zero timeout.
const (
	NoWait Reason = iota
	Stopping
	NothingActive
	IdleActive
	CallbackPending
	HandleClosing
	OnceHadWork
	TimerDue
	NextTimer
	NoTimer

	// Reasons is the length of an array indexed by Reason.
	Reasons = int(NoTimer) + 1
)

var reasonNames = [Reasons]string{
	"no_wait", "stopping", "nothing_active", "idle", "pending", "closing", "once", "timer_due", "timer", "no_timer",
}
