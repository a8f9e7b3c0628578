package main

import (
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/loopscope/loopscope/bench/measure"
	"github.com/loopscope/loopscope/loop"
)

var span = flag.Duration("span", 150*time.Millisecond, "how long a server is loaded in each round")

// load starts clients on l, which add to done for each unit of work.
type load func(l *loop.Loop, server netip.AddrPort, done *int)

// serverCosts returns, for each named server, its CPU time in µs for a unit of work in each round.
func serverCosts(what string, names []string, start load) [][]float64 {
	var contenders []func() float64
	for _, name := range names {
		port := strconv.Itoa(measure.FreePort())
		command := []string{self(), "-serve", name, port}
		if name == "libuv" {
			command = []string{libuv, "serve", port}
		}
		server := measure.Start(-1, command...)
		defer server.Stop()
		server.Await("ready")

		client, done := measure.Must(loop.New(loop.Config{Unmeasured: true})), 0
		defer func() { measure.Check(client.Close()) }()
		start(client, netip.MustParseAddrPort("127.0.0.1:"+port), &done)
		run := func(d time.Duration) {
			client.UpdateNow()
			measure.Must(client.After(d, client.Stop))
			measure.Check(client.Run(background))
		}
		run(*span)
		contenders = append(contenders, func() float64 {
			run(*span / 5) // lets Go's scheduler settle after the pause
			cpu, before := measure.CPUTime(server.Process.Pid), done
			run(*span)
			return float64(measure.CPUTime(server.Process.Pid)-cpu) / 1e3 / float64(done-before)
		})
	}
	series := measure.Interleave(*rounds, contenders...)
	show(what, "µs of CPU", names, series)
	return series
}

// unlessClosing ends the benchmark on any error but those of a client that is being closed.
func unlessClosing(err error) {
	if err != loop.ErrCanceled {
		measure.Check(err)
	}
}

// pingPong keeps a message in flight on each connection.
func pingPong(connections, size int) load {
	message := make([]byte, size)
	return func(l *loop.Loop, server netip.AddrPort, done *int) {
		for range connections {
			conn, received := measure.Must(l.ConnectTCP(server, unlessClosing)), 0
			measure.Check(conn.Write(message, nil))
			measure.Check(conn.Read(func(data []byte, err error) {
				measure.Check(err)
				if received += len(data); received == size {
					received = 0
					*done++
					measure.Check(conn.WriteRetained([][]byte{message}, nil))
				}
			}))
		}
	}
}

func echo() {
	names := []string{"loop", "libuv", "gnet", "nbio", "netpoll", "net"}
	for _, connections := range []int{1, 256} {
		what := fmt.Sprintf("64-byte echo, %d connections", connections)
		series := serverCosts(what, names, pingPong(connections, 64))
		best := slices.MinFunc(series[2:], func(a, b []float64) int { return int(1e6 * (measure.Median(a).Median - measure.Median(b).Median)) })
		measure.AtMost(what+": cost over libuv's", measure.Ratio(series[0], series[1]), 1.03)
		measure.AtLeast(what+": speed over the best Go peer's", measure.Ratio(best, series[0]), 1.1)
	}
}

func besideLibuv(what string, start load) {
	series := serverCosts(what, []string{"loop", "libuv"}, start)
	measure.Show(what+": speed over libuv's", measure.Ratio(series[1], series[0]))
}

func bulk() { besideLibuv("1 MiB echo", pingPong(1, 1<<20)) }

func udp() {
	for _, inFlight := range []int{1, 32} {
		besideLibuv(fmt.Sprintf("UDP echo, %d in flight", inFlight), func(l *loop.Loop, server netip.AddrPort, done *int) {
			socket := measure.Must(l.ListenUDP(netip.MustParseAddrPort("127.0.0.1:0"), loop.ListenOptions{}))
			measure.Check(socket.Read(func(data []byte, _ netip.AddrPort, err error) {
				measure.Check(err)
				*done++
				measure.Check(socket.Send(data, server, nil))
			}))
			for range inFlight {
				measure.Check(socket.Send(make([]byte, 64), server, nil))
			}
		})
	}
}

func churn() {
	besideLibuv("connect, echo and reset, 16 at once", func(l *loop.Loop, server netip.AddrPort, done *int) {
		var visit func()
		visit = func() {
			conn := measure.Must(l.ConnectTCP(server, unlessClosing))
			measure.Check(conn.Write([]byte("hello"), nil))
			measure.Check(conn.Read(func(_ []byte, err error) {
				measure.Check(err)
				measure.Check(conn.Reset()) // leaves no port in TIME_WAIT
				*done++
				visit()
			}))
		}
		for range 16 {
			visit()
		}
	})
}
