package agent

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/loopscope/loopscope/agent/internal/libuv"
	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes"
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/sampler"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
	"github.com/loopscope/loopscope/probes"
)

const ms = time.Millisecond

// world is a kernel, a host and a clock that a test scripts. It lives in a synctest bubble.
type world struct {
	t     *testing.T
	agent *Agent
	born  time.Time
	queue chan probes.Notice
	// healed is closed to let every read of a hung process return.
	healed chan struct{}
	// reported is closed once the agent's feed has.
	reported chan struct{}

	mu        sync.Mutex
	processes map[int]*fakeProcess
	loops     []*fakeLoop
	// dropNotices loses the kernel's news, which dropped counts.
	dropNotices bool
	dropped     uint64
	unmapped    bool
	events      []*instrument.Event
	ended       []*instrument.Snapshot
}

// inWorld runs a test, which calls start once the processes that were there first are.
func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t: t, born: time.Now(), queue: make(chan probes.Notice, 1<<12), healed: make(chan struct{}), reported: make(chan struct{}),
			processes: map[int]*fakeProcess{},
		}
		test(w)
		if !isClosed(w.reported) {
			w.close()
		}
		close(w.healed)
		time.Sleep(time.Minute)
	})
}

func (w *world) start(targets Targets) {
	w.agent = newAgent(Options{Targets: targets, Threshold: 100 * ms, MaxLoops: 100}, system{w, fakeKernel{w}, fakeHost{w}}, &episode.Feed{})
	notices := w.agent.Subscribe(1 << 12)
	go func() {
		defer close(w.reported)
		for notice := range notices.C {
			w.with(func() {
				if notice.Event != nil {
					w.events = append(w.events, notice.Event)
				} else {
					w.ended = append(w.ended, notice.Ended)
				}
			})
		}
	}()
	w.agent.Start()
}

func (w *world) close() {
	if err := w.agent.Close(); err != nil {
		w.t.Error(err)
	}
	<-w.reported
}

func (w *world) with(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// pass lets time pass, and the agent come to rest.
func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) expect(what string, got, want any) {
	w.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.t.Errorf("%s: %v, want %v", what, got, want)
	}
}

// told returns each report so far as its state, its length and its culprit.
func (w *world) told() (reports []string) {
	w.with(func() {
		for _, e := range w.events {
			report := fmt.Sprint(e.State, " ", e.Duration())
			if culprit := e.Culprit(); culprit != nil {
				report += " " + culprit.Function
			}
			reports = append(reports, report)
		}
	})
	return reports
}

// listed returns each listed loop as its thread and its liveness.
func (w *world) listed() (loops []string) {
	for _, s := range w.agent.Loops() {
		loops = append(loops, fmt.Sprint(s.TID, " ", s.Liveness))
	}
	slices.Sort(loops)
	return loops
}

func (w *world) Now() probes.Time { return probes.Time(time.Since(w.born) + time.Hour) }

func (w *world) Wall(t probes.Time) time.Time { return w.born.Add(time.Duration(t) - time.Hour) }

// notify needs the world's lock.
func (w *world) notify(notice probes.Notice) {
	if w.dropNotices {
		w.dropped++
	} else {
		w.queue <- notice
	}
}

type fakeKernel struct{ *world }

func (k fakeKernel) Next() (probes.Notice, error) {
	notice := <-k.queue
	if notice.Key == (probes.Key{}) && notice.Kind != probes.Opened {
		return notice, io.EOF
	}
	return notice, nil
}

func (k fakeKernel) Drain() error {
	k.queue <- probes.Notice{}
	return nil
}

func (k fakeKernel) Scan(orders probes.Orders) (pids []int, _ error) {
	k.with(func() {
		for pid, p := range k.processes {
			pids = append(pids, pid)
			for tid := range p.places {
				if _, hung := orders.Hung[tid]; hung {
					loop := p.claim(tid)
					loop.pulse.BusySince, loop.beforeAttach = k.Now(), true
				}
				if callback, early := orders.Early[tid]; early {
					loop := p.claim(tid)
					loop.pulse.BusySince, loop.pulse.FD, loop.beforeAttach = callback.Since, -1, callback.BeforeAttach
				}
			}
		}
	})
	return pids, nil
}

func (fakeKernel) CountTransfers() (io.Closer, error) { return io.NopCloser(nil), nil }

func (k fakeKernel) Drops() (_, notices uint64) {
	k.with(func() { notices = k.dropped })
	return 0, notices
}

func (k fakeKernel) Loop(key probes.Key) (kernelLoop, bool) {
	taken := k.Taken()
	i := slices.IndexFunc(taken, func(l kernelLoop) bool { return l.Key == key })
	if i < 0 {
		return kernelLoop{}, false
	}
	return taken[i], true
}

func (k fakeKernel) Taken() (loops []kernelLoop) {
	k.with(func() {
		for _, l := range k.loops {
			if !l.released {
				loops = append(loops, kernelLoop{l.owner, l})
			}
		}
	})
	return loops
}

func (fakeKernel) Tick(probes.Time) error { return nil }
func (fakeKernel) Stop()                  {}

func (k fakeKernel) Close() error {
	k.with(func() { k.unmapped = true })
	return nil
}

// fakeLoop is a slot. The world's lock guards it.
type fakeLoop struct {
	*world
	owner probes.Owner
	pulse probes.Pulse
	// slowFill is how long reading its histograms takes.
	slowFill                          time.Duration
	beforeAttach, released, dismissed bool
	// parks says that its sleeps count as waiting.
	parks bool
}

// begin opens a busy stretch, and poll ends it.
func (l *fakeLoop) begin() { l.with(func() { l.pulse.BusySince = l.Now() }) }

func (l *fakeLoop) poll() { l.endStretch(probes.LongStretch) }

func (l *fakeLoop) endStretch(kind probes.NoticeKind) {
	stretch, _ := l.OpenStretch(l.Pulse(0).BusySince, l.Now())
	l.with(func() {
		if l.pulse.BusySince != 0 && stretch.Length() > 100*ms {
			l.notify(probes.Notice{Kind: kind, Key: l.owner.Key, Stretch: stretch})
		}
		l.pulse.BusySince, l.pulse.Polls = 0, l.pulse.Polls+1
	})
}

func (l *fakeLoop) stall(d time.Duration) {
	l.begin()
	l.pass(d)
	l.poll()
	synctest.Wait()
}

func (l *fakeLoop) exit() {
	l.endStretch(probes.LastStretch)
	l.with(func() {
		l.pulse.Ended, l.pulse.Gone = true, true
		l.notify(probes.Notice{Kind: probes.Gone, Key: l.owner.Key})
	})
}

// read runs do under the lock, and fails the test if the real slot would be unmapped by now.
func (l *fakeLoop) read(do func()) {
	l.with(func() {
		if l.unmapped {
			l.t.Error("a slot was read after the probes had closed")
		}
		do()
	})
}

func (l *fakeLoop) Pulse(now probes.Time) (pulse probes.Pulse) {
	l.read(func() { pulse = l.pulse })
	if pulse.BusySince != 0 {
		pulse.Open = max(now.Sub(pulse.BusySince), 0)
	}
	return pulse
}

func (l *fakeLoop) OpenStretch(start, now probes.Time) (s probes.Stretch, open bool) {
	s = probes.Stretch{Start: start, End: now}
	s.Spent = map[instrument.Cause]time.Duration{instrument.CauseCPU: s.Length()}
	l.read(func() { s.BeforeAttach, open = l.beforeAttach, l.pulse.BusySince == start })
	return s, open
}

func (l *fakeLoop) Fill(*instrument.Snapshot, *probes.Pulse, probes.Time) {
	var slow time.Duration
	l.read(func() { slow, l.slowFill = l.slowFill, 0 })
	time.Sleep(slow)
}

func (l *fakeLoop) Stop(_, _ probes.Time) {
	l.read(func() { l.pulse.BusySince, l.pulse.Ended = 0, true })
}

// sleep puts the thread to sleep on its futex, and wake ends that.
func (l *fakeLoop) sleep() {
	var parks bool
	if l.with(func() { parks = l.parks }); parks {
		l.endStretch(probes.LongStretch)
		l.with(func() { l.pulse.Polls-- })
	}
	l.with(func() { l.pulse.AsleepSince, l.pulse.Parked = l.Now(), parks })
}

func (l *fakeLoop) wake() {
	l.with(func() {
		l.pulse.AsleepSince, l.pulse.Parked, l.pulse.BusySince = 0, false, cmp.Or(l.pulse.BusySince, l.Now())
	})
}

func (l *fakeLoop) Park(_ probes.ParkMark, since probes.Time) {
	l.read(func() {
		l.parks = true
		if since != 0 && since == l.pulse.AsleepSince {
			l.pulse.BusySince, l.pulse.Parked = 0, true
		}
	})
}

func (l *fakeLoop) Unpark(since, at probes.Time) {
	l.read(func() {
		l.parks = false
		if since == l.pulse.AsleepSince {
			l.pulse.BusySince, l.pulse.Parked = at, false
		}
	})
}

func (*fakeLoop) BeforeReentry(probes.Time) (_ probes.Stretch, reentered bool) { return }
func (*fakeLoop) JudgeReentry(probes.Time, bool)                               {}
func (*fakeLoop) IgnoreReentries()                                             {}

func (l *fakeLoop) Held() (held bool) {
	l.read(func() { held = !l.released })
	return held
}

func (l *fakeLoop) Release() { l.read(func() { l.released = true }) }

func (l *fakeLoop) Dismiss() error {
	l.read(func() { l.released, l.dismissed = true, true })
	return nil
}

func (*fakeLoop) Share(uint64) (pollCounts, error) { return noCounts{io.NopCloser(nil)}, nil }

func (*fakeLoop) JoinLibuv(instrument.Identity, *runtimes.Process, sampler.Stacks) *libuv.Loop {
	return nil
}

type noCounts struct{ io.Closer }

func (noCounts) Fill(*instrument.Snapshot) error { return nil }

type fakeHost struct{ *world }

func (h fakeHost) Process(id proc.Process) (p hostProcess) {
	h.with(func() { p = h.processes[id.PID] })
	return p
}

func (fakeHost) StopReading() {}
func (fakeHost) Close() error { return nil }

// fakeProcess is a process with one poller. The world's lock guards it.
type fakeProcess struct {
	*world
	pid  int
	name string
	// places has what each thread's stack shows.
	places  map[int]facts.Place
	backlog backlog
	// hung makes every read of its memory or files block.
	hung, exited         bool
	openStacks, observed int
}

var (
	inLoop       = facts.Place{Known: true, Loops: 1}
	outsideLoop  = facts.Place{Known: true}
	housekeeping = facts.Place{Known: true, Loops: 1, Housekeeping: true}
)

// spawn makes a process whose runtime goes by its name.
func (w *world) spawn(pid int, name string) *fakeProcess {
	p := &fakeProcess{world: w, pid: pid, name: name, places: map[int]facts.Place{pid: inLoop}}
	w.with(func() { w.processes[pid] = p })
	return p
}

func (p *fakeProcess) place(tid int, place facts.Place) { p.with(func() { p.places[tid] = place }) }

// poll has a thread make its first poll, on a poller that is known by a number.
func (p *fakeProcess) poll(tid int, poller uint64) (l *fakeLoop) {
	p.with(func() {
		l = p.claim(tid)
		l.pulse.Poller = poller
	})
	synctest.Wait()
	return l
}

func (p *fakeProcess) claim(tid int) *fakeLoop {
	key := probes.Key{Slot: uint32(len(p.loops)), Generation: 1}
	l := &fakeLoop{world: p.world, pulse: probes.Pulse{FD: 3}}
	l.owner = probes.Owner{Key: key, Program: probes.Program{PID: p.pid}, TID: tid, Name: p.name, Found: p.Now()}
	p.loops = append(p.loops, l)
	p.notify(probes.Notice{Kind: probes.Found, Key: key})
	return l
}

func (p *fakeProcess) readMemory() {
	var hung bool
	if p.with(func() { hung = p.hung }); hung {
		<-p.healed
	}
}

func (p *fakeProcess) Identify(name string) *runtimes.Process {
	p.readMemory()
	return runtimes.Unread(proc.Process{PID: p.pid}, name)
}

func (p *fakeProcess) Running(string) (running bool) {
	p.readMemory()
	p.with(func() { running = !p.exited })
	return running
}

func (p *fakeProcess) Exiting(int) bool {
	p.readMemory()
	return false
}

func (p *fakeProcess) Backlog(_, _ int, _ *libuv.Loop) (found backlog) {
	p.readMemory()
	p.with(func() { found = p.backlog })
	return found
}

func (p *fakeProcess) Threads() (tids []int) {
	p.with(func() { tids = slices.Sorted(maps.Keys(p.places)) })
	return tids
}

func (p *fakeProcess) Name() string                          { return p.name }
func (*fakeProcess) ThreadNames() []string                   { return []string{"DelayedTaskSche"} }
func (*fakeProcess) Forked() bool                            { return false }
func (*fakeProcess) Pollers() []int                          { return []int{3} }
func (*fakeProcess) PollerInUse(int) bool                    { return true }
func (*fakeProcess) PollerClosed(_, _ int) bool              { return false }
func (*fakeProcess) PollsByHand(*runtimes.Process, int) bool { return false }

func (p *fakeProcess) Stacks(*runtimes.Process) sampler.Stacks {
	p.with(func() { p.openStacks++ })
	return fakeStacks{p}
}

type fakeStacks struct{ *fakeProcess }

func (s fakeStacks) Warm() { s.readMemory() }

func (s fakeStacks) Thread(tid int) sampler.Thread {
	return fakeThread{s.fakeProcess, io.NopCloser(nil), tid}
}

func (s fakeStacks) Close() error {
	s.with(func() { s.openStacks-- })
	return nil
}

type fakeThread struct {
	*fakeProcess
	io.Closer
	tid int
}

func (t fakeThread) Observe(wanted func() bool) (o sampler.Observation, _ error) {
	t.with(func() { t.observed++ })
	t.readMemory()
	if !wanted() {
		return o, unwind.ErrUnwanted
	}
	t.with(func() { o.Place = t.places[t.tid] })
	o.Taken, o.Seen, o.Cause = time.Now(), instrument.CauseCPU, instrument.CauseCPU
	o.Stack = []instrument.Frame{{Function: "work", User: true}}
	return o, nil
}
