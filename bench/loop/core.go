package main

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/panjf2000/gnet/v2"

	"github.com/loopscope/loopscope/bench/measure"
	"github.com/loopscope/loopscope/loop"
)

// contenders each take the arguments of the libuv program, and return nanoseconds for an operation.
var contenders = map[string]func(arguments []string) float64{
	"timers": loopTimers, "go-timers": goTimers, "post": loopPost, "gnet-post": gnetPost,
	"work": loopWork, "stat": loopStat, "read": loopRead, "connect": holdConnections,
}

func number(text string) int { return measure.Must(strconv.Atoi(text)) }

// timed returns the nanoseconds that work takes for each of count operations.
func timed(count int, work func()) float64 {
	start := time.Now()
	work()
	return float64(time.Since(start)) / float64(count)
}

// race runs the loop's contender and libuv's with the same arguments, and returns the loop's speed over libuv's.
func race(what, name string, arguments ...string) measure.Estimate {
	series := measure.Interleave(*rounds, alone(name, arguments...), command(libuv, append([]string{name}, arguments...)...))
	show(what, "ns", []string{"loop", "libuv"}, series)
	return measure.Ratio(series[1], series[0])
}

func timers() {
	const what = "1M timers started, restarted and fired"
	series := measure.Interleave(*rounds, alone("timers", "1000000"), command(libuv, "timers", "1000000"), alone("go-timers", "1000000"))
	show(what, "ns", []string{"loop", "libuv", "time.AfterFunc"}, series)
	measure.AtLeast(what+": speed over libuv's", measure.Ratio(series[1], series[0]), 2)
}

// delays returns the same delays, under 100 ms, as the libuv program uses.
func delays() func() time.Duration {
	x := uint32(1)
	return func() time.Duration {
		x = x*1664525 + 1013904223
		return time.Duration(x>>8%100) * time.Millisecond
	}
}

func loopTimers(arguments []string) float64 {
	l, count, delay := newLoop(), number(arguments[0]), delays()
	return timed(count, func() {
		all := make([]*loop.Timer, count)
		for i := range all {
			all[i] = l.NewTimer(func() {})
		}
		for i := range 2 * count {
			measure.Check(all[i%count].Start(delay(), 0))
		}
		measure.Check(l.Run(background))
	})
}

// goTimers starts its timers far off, since they would otherwise fire before they are restarted.
func goTimers(arguments []string) float64 {
	count, delay := number(arguments[0]), delays()
	var fired sync.WaitGroup
	fired.Add(count)
	return timed(count, func() {
		all, fire := make([]*time.Timer, count), fired.Done
		for i := range all {
			all[i] = time.AfterFunc(time.Hour+delay(), fire)
		}
		for _, timer := range all {
			timer.Reset(delay())
		}
		fired.Wait()
	})
}

func post() {
	const what = "post from another goroutine"
	series := measure.Interleave(*rounds, alone("post", "1000000"), alone("gnet-post", "1000000"))
	show(what, "ns", []string{"loop", "gnet"}, series)
	measure.AtLeast(what+": speed over gnet's", measure.Ratio(series[1], series[0]), 4)
}

// posts times count posts until the last has run. Sender makes the function that posts a callback.
func posts(count int, sender func(callback func()) func() error) float64 {
	left, finished := count, make(chan struct{})
	send := sender(func() {
		if left--; left == 0 {
			close(finished)
		}
	})
	return timed(count, func() {
		for range count {
			measure.Check(send())
		}
		<-finished
	})
}

func loopPost(arguments []string) float64 {
	l := newLoop()
	measure.Must(l.NewAsync(func() {}))
	go func() { measure.Check(l.Run(background)) }()
	return posts(number(arguments[0]), func(callback func()) func() error {
		return func() error { return l.Post(callback) }
	})
}

func gnetPost(arguments []string) float64 {
	addr, booted, opened := fmt.Sprint("127.0.0.1:", measure.FreePort()), make(chan struct{}), make(chan gnet.EventLoop)
	go (&gnetEcho{booted: func() { close(booted) }, opened: func(conn gnet.Conn) { opened <- conn.EventLoop() }}).serve(addr)
	<-booted
	defer measure.Must(net.Dial("tcp", addr)).Close() //nolint:errcheck // never used
	l := <-opened
	return posts(number(arguments[0]), func(callback func()) func() error {
		task := gnet.RunnableFunc(func(context.Context) error { callback(); return nil })
		return func() error { return l.Execute(background, task) }
	})
}

func pool() {
	const what = "pool round trip, 256 in flight"
	measure.AtLeast(what+": speed over libuv's", race(what, "work", "500000", "256"), 2)
	const single = "pool round trip, 1 in flight"
	measure.Show(single+": speed over libuv's", race(single, "work", "5000", "1"))
}

func files() {
	for _, op := range []string{"stat", "read"} {
		what := "file " + op + ", 64 in flight"
		measure.Show(what+": speed over libuv's", race(what, op, "100000", "64", self()))
	}
}

// jobs times a number of jobs with so many in flight. Chain makes the function that submits a
// job, whose callback must call next.
func jobs(arguments []string, chain func(l *loop.Loop, next func(error)) (submit func() (loop.Job, error))) float64 {
	l, count := newLoop(), number(arguments[0])
	left := count
	return timed(count, func() {
		for range number(arguments[1]) {
			var submit func() (loop.Job, error)
			next := func(err error) {
				measure.Check(err)
				if left--; left >= 0 {
					measure.Must(submit())
				}
			}
			submit = chain(l, next)
			next(nil)
		}
		measure.Check(l.Run(background))
	})
}

func loopWork(arguments []string) float64 {
	return jobs(arguments, func(l *loop.Loop, next func(error)) func() (loop.Job, error) {
		return func() (loop.Job, error) { return l.Work(background, func() error { return nil }, next) }
	})
}

func loopStat(arguments []string) float64 {
	return jobs(arguments, func(l *loop.Loop, next func(error)) func() (loop.Job, error) {
		done := func(_ fs.FileInfo, err error) { next(err) }
		return func() (loop.Job, error) { return l.Stat(background, arguments[2], done) }
	})
}

func loopRead(arguments []string) float64 {
	file := measure.Must(os.Open(arguments[2]))
	return jobs(arguments, func(l *loop.Loop, next func(error)) func() (loop.Job, error) {
		block, done := make([]byte, 4096), func(_ int, err error) { next(err) }
		return func() (loop.Job, error) { return l.ReadAt(background, file, block, 0, done) }
	})
}
