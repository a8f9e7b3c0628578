package instrument

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Verdict says in one sentence what holds the loop. The sentence is [Printable].
func (e *Event) Verdict() string {
	sentence := e.Type.Kind().sentence(e)
	if e.Count > 1 {
		sentence += fmt.Sprintf(" (the longest of %d alike, %s in all)", e.Count, FormatDuration(FromMs(e.TotalMS)))
	}
	return Printable(sentence)
}

// lasted returns the verb of a sentence, such as "has been stalled for 340 ms".
func (e *Event) lasted(condition string) string {
	tense, length := "was", FormatDuration(e.Duration())
	if e.State == Ongoing {
		tense = "has been"
	}
	if e.BeganBeforeAttach {
		length = "at least " + length
	}
	return fmt.Sprintf("%s %s for %s", tense, condition, length)
}

func stallSentence(e *Event) string {
	return e.Title() + " " + e.lasted("stalled") + e.stalledBy() + e.ownClause()
}

func spinSentence(e *Event) string {
	return fmt.Sprintf("%s %s: its poller returns at once, %.0f times a second, with next to no work between",
		e.Title(), e.lasted("spinning"), e.TurnsPerSecond)
}

func starvationSentence(e *Event) string {
	return "the thread pool of " + e.Title() + " " + e.lasted("starved") + e.starvedBy()
}

var causeClauses = map[Cause]string{
	CauseCPU:       "running on the CPU",
	CauseGC:        "collecting garbage",
	CauseIO:        "blocked on I/O",
	CauseLock:      "waiting for a lock",
	CauseSleep:     "sleeping",
	CauseChild:     "waiting for a child process",
	CausePaging:    "waiting for memory to be paged in",
	CauseThrottled: "throttled by its cgroup's CPU quota",
	CausePreempted: "ready to run but given no CPU",
	CauseStopped:   "stopped by a signal, a debugger or a freezer",
}

func (e *Event) stalledBy() string {
	var text string
	if e.Command != "" {
		text = " serving " + e.Command
	}
	if e.Phase != NoPhase {
		text += " in its " + e.Phase.String() + " phase"
	}
	if e.Overload {
		return text + ", by overload: many short callbacks and no one culprit"
	}
	if clause := e.causeClause(); clause != "" {
		text += ", " + clause
	}
	text += e.codeClause()
	if e.ManyCallbacks {
		text += ", over many short callbacks"
	}
	return text
}

func (e *Event) causeClause() string {
	switch {
	case e.Doing != "" && e.Cause.ShowsOnStack():
		return e.Doing
	case e.Syscall != "" && (e.Cause == CauseIO || e.Cause == CauseUnknown):
		return "blocked in " + call(e.Syscall, e.Target)
	case e.Cause == CauseLock && e.Target != "":
		return causeClauses[e.Cause] + " (" + e.Target + ")"
	}
	return causeClauses[e.Cause]
}

// codeClause says where the thread was. It follows the cause's clause.
func (e *Event) codeClause() string {
	// in leads to the code that ran, and from to the code that made a call.
	in, from := " in ", ", called from "
	switch {
	case e.Cause == CauseStopped:
		return ""
	case e.Cause.DeniesCPU() && e.IsChore():
		in, from = ", while "+e.Doing+in, ", while "+e.Doing+from
	case e.Cause.DeniesCPU() && e.Culprit() != nil:
		in = fmt.Sprintf(", and for %s held by ", FormatDuration(e.ownTime()))
		from = in
	case e.Cause.DeniesCPU():
		in = ", while running "
		from = in
	case e.Cause == CauseCPU && e.Doing == "":
		from = in
	}

	frame, library := Suspect(e.Stack), Library(e.Stack)
	switch {
	case frame == nil && e.Callback == "":
		return ""
	case frame == nil:
		return from + e.Callback
	case frame.Package != "":
		return fmt.Sprintf("%s%s (%s)", in, library, frame)
	case library != "":
		return fmt.Sprintf("%s%s, called from %s", in, library, frame)
	}
	return from + frame.String() + inlinedIn(e.Stack)
}

// inlinedIn names the function into which a stack's suspect was inlined, if it was. What is inlined
// is mostly a small helper, which says little by itself.
func inlinedIn(stack []Frame) string {
	stack = stack[slices.IndexFunc(stack, func(f Frame) bool { return f.User }):]
	if i := slices.IndexFunc(stack, func(f Frame) bool { return !f.Inlined }); i > 0 && stack[i].User {
		return ", inlined in " + stack[i].String()
	}
	return ""
}

func call(syscall, target string) string {
	if target == "" {
		return syscall
	}
	return syscall + "(" + target + ")"
}

var jobNames = map[JobKind]string{
	JobFS: "file operations", JobDNS: "name lookups", JobWork: "user work", JobRandom: "random bytes",
}

func (e *Event) starvedBy() string {
	queue := "jobs"
	if e.MaxQueued > 0 {
		queue = fmt.Sprintf("a queue of up to %d", e.MaxQueued)
	}
	text := fmt.Sprintf(": %s waited as long as %s", queue, FormatDuration(FromMs(e.MaxWaitMS)))
	if e.LookupsCapped {
		return text + fmt.Sprintf(", since name lookups may hold only half of its %d threads", e.Threads)
	}
	if e.Threads == 1 {
		text += " for its one thread"
	} else {
		text += fmt.Sprintf(" for its %d threads", e.Threads)
	}
	if holder := cmp.Or(e.Work, jobNames[e.HeldBy]); holder != "" {
		text += ", held by " + holder
	}
	if e.Syscall != "" {
		text += ", blocked in " + call(e.Syscall, e.Target)
	}
	return text + "; more threads would help"
}

// FormatDuration writes d for a person, to about three digits.
func FormatDuration(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return fmt.Sprintf("%d µs", d.Microseconds())
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.1f ms", Ms(d))
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%d min %d s", d/time.Minute, d%time.Minute/time.Second)
	}
	return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
}

// Printable escapes what a terminal would obey rather than show, such as control characters
// and changes of direction. Names chosen by a watched program go through it before printing.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}
