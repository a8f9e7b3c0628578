package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/loopscope/loopscope/bench/measure"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/instrument/otelloop"
	"github.com/loopscope/loopscope/loop"
)

const (
	serverCore, loadCore = 1, 0
	connections          = 32
	// Many short spans give a narrower interval than a few long ones.
	span          = 50 * time.Millisecond
	spansPerRound = 16
)

// echo loads two echo servers on one core, and has one at a time export all three signals.
// No span is long enough to hold the export that comes once a minute, so that is timed apart and added.
func echo(endpoint string) {
	once := measure.Median(measure.Interleave(*rounds, export(endpoint, newFixedSource(1)))[0])
	measure.Show("one export of one loop, ms of CPU", once)
	periodic := once.Median / instrument.Ms(time.Minute)

	added := tracingCost(endpoint)
	measure.Show("added to a callback on the loop's thread, ns", added)

	measure.Pin(loadCore)
	var twins [2]measure.Twin
	servers := map[int]*measure.Program{}
	for i := range twins {
		program := startSelf(serverCore, "server", endpoint)
		defer program.Stop()
		port := measure.Must(strconv.Atoi(program.Await("listening on port")))
		twins[i] = measure.Twin{PID: program.Process.Pid, Done: measure.Load(port, connections, "a message of thirty-two letters.")}
		servers[twins[i].PID] = program
	}
	exporting := func(pid int) (undo func()) {
		toggle := func() {
			measure.Must(fmt.Fprintln(servers[pid].Input))
			servers[pid].Await("toggled")
		}
		toggle()
		time.Sleep(span) // starting up is not what is measured
		return toggle
	}

	time.Sleep(time.Second)
	request := measure.CostPerRequest(time.Second, twins[0])[0]
	fmt.Printf("echo: %.1f µs a request, on %d connections\n", request/1e3, connections)
	measure.AtMost("one callback's tracing as a share of that, %",
		measure.Estimate{Median: 100 * added.Median / request, Low: 100 * added.Low / request, High: 100 * added.High / request}, 1)
	measure.Show("CPU a request, neither exporting", measure.Twins(twins, *rounds*spansPerRound, span, measure.Untreated))
	factor := measure.Twins(twins, *rounds*spansPerRound, span, exporting)
	measure.AtMost("CPU a request, exporting over not",
		measure.Estimate{Median: factor.Median + periodic, Low: factor.Low + periodic, High: factor.High + periodic}, 1.01)
}

// tracingCost times empty callbacks with export on and off. The difference is all that a request
// pays, and is known more closely than twins can show.
func tracingCost(endpoint string) measure.Estimate {
	const callbacks = 500_000
	ctx := context.Background()
	spin := timed(func() {
		l, left := measure.Must(loop.New(loop.Config{})), callbacks
		for range connections {
			measure.Check(l.NewIdle(func() {
				if left--; left == 0 {
					l.Stop()
				}
			}).Start())
		}
		measure.Check(l.Run(ctx))
		measure.Check(l.Close())
	})
	configure(endpoint)
	series := measure.Interleave(*rounds, spin, func() float64 {
		exporter := measure.Must(otelloop.Export(ctx, loop.All()))
		defer func() { measure.Check(exporter.Shutdown(ctx)) }()
		return spin()
	})
	return measure.Median(measure.Paired(series[1], series[0], func(on, off float64) float64 { return (on - off) * 1e6 / callbacks }))
}

// server echoes on an embedded loop. Each line of its input turns export on or off.
func server(endpoint string) {
	ctx, l := context.Background(), measure.Must(loop.New(loop.Config{}))
	socket := measure.Must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Println("listening on port", socket.Addr().(*net.TCPAddr).Port)
	measure.Must(l.AdoptListener(socket, func(conn *loop.Stream, err error) {
		measure.Check(err)
		measure.Check(conn.Read(func(data []byte, err error) {
			if err != nil || conn.Write(data, nil) != nil {
				conn.End()
			}
		}))
	}))

	configure(endpoint)
	go func() {
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			exporter := measure.Must(otelloop.Export(ctx, loop.All()))
			fmt.Println("toggled")
			input.Scan()
			measure.Check(exporter.Shutdown(ctx))
			fmt.Println("toggled")
		}
	}()
	measure.Check(l.Run(ctx))
}
