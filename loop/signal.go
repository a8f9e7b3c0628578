package loop

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"

	"github.com/loopscope/loopscope/internal/record"
	"github.com/loopscope/loopscope/loop/internal/meter"
)

// signalBacklog is how many signals may wait for a loop. More are merged with them, as the
// kernel merges those that wait for a process.
const signalBacklog = 128

// Signal calls a function for signals. Other handles and other users of os/signal get them too.
type Signal struct {
	async
	signals          []os.Signal
	arrived, waiting chan os.Signal
	relay            sync.WaitGroup
}

// Notify has fn called for each of the signals that arrives, after the other callbacks of the poll phase.
func (l *Loop) Notify(fn func(os.Signal), signals ...os.Signal) (*Signal, error) {
	if err := l.accepts("notify", fn != nil); err != nil {
		return nil, err
	}
	if len(signals) == 0 {
		return nil, errors.New("notify: no signal was named")
	}
	s := &Signal{signals: signals, arrived: make(chan os.Signal, signalBacklog), waiting: make(chan os.Signal, signalBacklog)}
	s.start(l, record.Signal, s, &l.late, meter.PC(fn), func() {
		defer func() {
			if len(s.waiting) > 0 { // a panic has cut this short
				s.send()
			}
		}()
		for n := len(s.waiting); n > 0 && !s.closed; n-- {
			fn(<-s.waiting)
		}
	})
	signal.Notify(s.arrived, signals...)
	s.relay.Go(func() {
		for sig := range s.arrived {
			select {
			case s.waiting <- sig:
			default:
			}
			s.send()
		}
	})
	return s, nil
}

// Close stops listening. A signal that nothing else listens for has its default effect again.
func (s *Signal) Close() {
	if s.closed {
		return
	}
	signal.Stop(s.arrived)
	close(s.arrived)
	s.relay.Wait()
	s.async.Close()
}

func (s *Signal) String() string { return s.describe(fmt.Sprint(s.signals)) }
