// Package explain turns samples of a stalled thread's stack into a diagnosis.
package explain

import (
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes/stack"
)

// Place says where a stack stands with respect to event loops.
type Place struct {
	Known        bool
	Loops        int
	Housekeeping bool
}

// Locate finds the loop-running frames of a sample.
func Locate(s stack.Sample) Place { return Place{} }

// Inquiry gathers the samples of one busy stretch.
type Inquiry struct{ thread *stack.Thread }

// Begin starts an inquiry.
func Begin(t *stack.Thread, pid, tid int) *Inquiry { return &Inquiry{t} }

// Sample takes one sample.
func (q *Inquiry) Sample(stillOpen func() bool) (Place, error) {
	s, err := q.thread.Sample()
	return Locate(s), err
}

// Fill writes the diagnosis into e.
func (q *Inquiry) Fill(e *instrument.Event) {}
