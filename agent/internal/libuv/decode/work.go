package decode

import (
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
)

// nameWork names user work by a function or a vtable of its own. It returns "" if nothing tells.
func (l *Library) nameWork(m *unwind.Module, address uint64) string {
	site := m.Site(address)
	if l.embedder != nil {
		if name, known := l.embedder.NameWork(m.Path, site.Symbol); known {
			return name
		}
	}
	return strings.TrimPrefix(site.Function, "vtable for ")
}

// NameWork says what the user work is that [uprobes.Window.Work] counts under an address, such as pbkdf2,
// an addon's file or a function. It returns "" if no symbol tells.
func (l *Library) NameWork(address uint64) string {
	holder := l.process.ModuleAt(address)
	if holder == nil {
		return ""
	}
	return l.nameWork(holder, address-holder.Bias)
}

// Activity is what a stack says of a thread's part in the pool.
type Activity struct {
	// Worker says that the thread is the pool's.
	Worker bool
	// Job is the kind of job that it runs, if any, and Work what that is.
	Job  instrument.JobKind
	Work string
}

// ActivityOf reads a stack.
func (l *Library) ActivityOf(frames []unwind.NativeFrame) Activity {
	if l.pool == nil {
		return Activity{}
	}
	i := slices.IndexFunc(frames, func(f unwind.NativeFrame) bool {
		return f.Module.File == l.module.File && l.pool.worker.start <= f.Address && f.Address < l.pool.worker.end
	})
	if i <= 0 || frames[i].Address != l.pool.returns {
		return Activity{Worker: i >= 0}
	}

	// A stripped libuv's own jobs show by what they call. User work is called as a tail call, and
	// leaves no frame of libuv's.
	job := frames[:i]
	first := job[i-1]
	has := func(parts ...string) bool {
		return slices.ContainsFunc(job, func(f unwind.NativeFrame) bool {
			return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(f.Symbol, part) })
		})
	}
	stripped := first.Symbol == "" && !first.Module.Main
	own := first.Module.File == l.module.File && (stripped || strings.HasPrefix(first.Symbol, "uv_"))
	switch {
	case own && has("getaddrinfo", "getnameinfo"):
		return Activity{Worker: true, Job: instrument.JobDNS}
	case own && has("uv__random", "getrandom"):
		return Activity{Worker: true, Job: instrument.JobRandom}
	case own && first.Symbol != "uv__queue_work":
		return Activity{Worker: true, Job: instrument.JobFS}
	}
	activity := Activity{Worker: true, Job: instrument.JobWork}
	for _, f := range slices.Backward(job) {
		if activity.Work == "" && f.Symbol != "uv__queue_work" {
			activity.Work = l.nameWork(f.Module, f.Address-1)
		}
	}
	return activity
}
