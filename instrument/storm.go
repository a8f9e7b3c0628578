package instrument

import "time"

// A loop may report stormBurst events at once, and one more for each stormRefill. Past that
// its events are folded by fingerprint, and each fold is sent as one event after stormFlush.
// An event that lasts stormPatience is always sent by itself, so a hang is never hidden.
const (
	stormBurst    = 20
	stormRefill   = 5 * time.Second
	stormFlush    = 5 * time.Second
	stormPatience = time.Second
)

// storm is one loop's allowance of events.
type storm struct {
	// refilled is when the allowance will be whole again.
	refilled time.Time
	// open holds the events that were sent as ongoing, and whose later reports must follow.
	open  map[string]bool
	folds map[string]*Event // by fingerprint
	timer *time.Timer
}

// admit reports whether e is to be sent now.
func (f *Feed) admit(e *Event) bool {
	s := f.storms[e.Loop]
	if s == nil {
		if f.storms == nil {
			f.storms = map[string]*storm{}
		}
		s = &storm{open: map[string]bool{}, folds: map[string]*Event{}}
		f.storms[e.Loop] = s
	}

	if s.open[e.ID] || s.spend(e.Time) || e.Duration() >= stormPatience {
		if e.State == Ongoing {
			s.open[e.ID] = true
		} else {
			delete(s.open, e.ID)
		}
		return true
	}
	if e.State == Ended {
		s.fold(*e)
		if s.timer == nil {
			s.timer = time.AfterFunc(stormFlush, func() {
				f.mu.Lock()
				defer f.mu.Unlock()
				f.flush(s)
			})
		}
	}
	return false
}

func (s *storm) spend(now time.Time) bool {
	if s.refilled.Before(now) {
		s.refilled = now
	}
	if s.refilled.Sub(now) > (stormBurst-1)*stormRefill {
		return false
	}
	s.refilled = s.refilled.Add(stormRefill)
	return true
}

func (s *storm) fold(e Event) {
	count, total := 1, e.DurationMS
	if fold := s.folds[e.Fingerprint]; fold != nil {
		count, total = count+fold.Count, total+fold.TotalMS
		if fold.DurationMS >= e.DurationMS {
			e = *fold
		}
	}
	e.Count, e.TotalMS = count, total
	s.folds[e.Fingerprint] = &e
}

func (f *Feed) flush(s *storm) {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
	for _, e := range s.folds {
		if e.Count == 1 {
			e.Count, e.TotalMS = 0, 0
		}
		e.Seal(time.Now())
		f.send(Notice{Event: e})
	}
	clear(s.folds)
}
