package demo

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/loopscope/loopscope/loop"
)

// startTraffic gives the loop a healthy few percent of work.
func startTraffic(l *loop.Loop) error {
	_, err := l.Every(20*time.Millisecond, func() {
		compute(rand.N(400 * time.Microsecond))
		_, err := l.Work(context.Background(), func() error { compute(100 * time.Microsecond); return nil }, func(error) {})
		report(err)
	})
	return err
}
