// Package report writes a source's news for a person at a terminal, and as lines of JSON.
package report

import (
	"cmp"
	"maps"

	"github.com/loopscope/loopscope/instrument"
)

// backlog is how many notices may wait for a slow writer before they are dropped and counted.
const backlog = 8192

// Writer writes one report in the background, until its source closes.
type Writer struct {
	done chan struct{}
	err  error
}

func start(source instrument.Source, write func(instrument.Notice) error, finish func() error) *Writer {
	w := &Writer{done: make(chan struct{})}
	notices := source.Subscribe(backlog)
	go func() {
		defer close(w.done)
		// A full disk may get room again, so a failure ends nothing.
		for notice := range notices.C {
			w.err = cmp.Or(w.err, write(notice))
		}
		w.err = cmp.Or(w.err, finish())
	}()
	return w
}

// Done is closed once the source has closed and all is written.
func (w *Writer) Done() <-chan struct{} { return w.done }

// Err returns the first error that there was. It must not be called before Done is closed.
func (w *Writer) Err() error { return w.err }

// dropped returns the source's drops that are not zero.
func dropped(source instrument.Source) map[string]uint64 {
	drops := maps.Clone(source.Drops())
	maps.DeleteFunc(drops, func(_ string, count uint64) bool { return count == 0 })
	return drops
}
