package demo

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/loop"
)

// A stalling fault holds the loop for stallFor in every stallEvery.
const (
	stallFor   = 600 * time.Millisecond
	stallEvery = 5 * time.Second
)

var faults = []struct {
	api.Fault
	// every is the time between strikes, or zero for one in each iteration.
	every  time.Duration
	strike func(*Demo)
}{
	{api.Fault{Name: "cpu", Title: "Heavy computation", Description: "A timer hashes for 600 ms without giving way."}, stallEvery, rebuildIndex},
	{api.Fault{Name: "io", Title: "Blocking read", Description: "A timer reads a pipe whose writer takes 600 ms."}, stallEvery, loadSettings},
	{api.Fault{Name: "lock", Title: "Contended lock", Description: "A timer waits for a mutex that another goroutine holds for 600 ms."}, stallEvery, updateCache},
	{api.Fault{Name: "sleep", Title: "Sleep", Description: "A timer backs off with time.Sleep instead of another timer."}, stallEvery, backOff},
	{api.Fault{Name: "child", Title: "Waiting for a child", Description: "A timer runs a command and waits for it to exit."}, stallEvery, runBackup},
	{api.Fault{Name: "overload", Title: "Burst of callbacks", Description: "Six hundred callbacks of 1 ms arrive at once, and all call one function."}, stallEvery, flood},
	{api.Fault{Name: "spin", Title: "Spin", Description: "An idle hook is left running, so the loop never waits and does nothing."}, 0, func(*Demo) {}},
	{api.Fault{Name: "saturation", Title: "Saturation", Description: "Every iteration has 20 ms of work, and the next is always due."}, 0, renderFrame},
	{api.Fault{Name: "pool", Title: "Starved thread pool", Description: "Sixteen slow jobs queue for the pool's four threads."}, stallEvery, resizeImages},
}

// compute keeps the CPU busy for d.
func compute(d time.Duration) {
	var block [4096]byte
	for start := time.Now(); time.Since(start) < d; {
		sum := sha256.Sum256(block[:])
		copy(block[:], sum[:])
	}
}

func rebuildIndex(*Demo) { compute(stallFor) }

func renderFrame(*Demo) { compute(20 * time.Millisecond) }

func backOff(*Demo) { time.Sleep(stallFor) }

func loadSettings(d *Demo) {
	r, w, err := os.Pipe()
	if err != nil {
		report(err)
		return
	}
	r.Fd() // puts the pipe in blocking mode, as a file on a slow disk is
	d.running.Go(func() {
		time.Sleep(stallFor)
		_, err := w.WriteString("\n")
		report(err)
		report(w.Close())
	})
	_, err = r.Read(make([]byte, 1))
	report(err)
	report(r.Close())
}

func updateCache(d *Demo) {
	var cache sync.Mutex
	cache.Lock()
	d.running.Go(func() {
		defer cache.Unlock()
		time.Sleep(stallFor)
	})
	cache.Lock()
	defer cache.Unlock()
}

func runBackup(*Demo) { report(exec.Command("sleep", "0.6").Run()) }

func flood(d *Demo) {
	for range stallFor / time.Millisecond {
		report(d.loop.Post(func() { compute(time.Millisecond) }))
	}
}

func resizeImages(d *Demo) {
	for range 16 {
		_, err := d.loop.Work(context.Background(), resizeImage, nil)
		report(err)
	}
}

func resizeImage() error {
	time.Sleep(300 * time.Millisecond)
	return nil
}

// report logs an error, unless it comes of the demo being closed.
func report(err error) {
	if err != nil && !errors.Is(err, loop.ErrCanceled) && !errors.Is(err, loop.ErrClosed) {
		slog.Warn("demo", "error", err)
	}
}
