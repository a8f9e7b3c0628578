package main

import (
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/loopscope/loopscope/bench/measure"
	"github.com/loopscope/loopscope/loop"
)

const iterations = 1_000_000

// turning times the iterations of a loop whose only work is one idle hook.
func turning(config loop.Config) func() float64 {
	return func() float64 {
		l, left := measure.Must(loop.New(config)), iterations
		defer func() { measure.Check(l.Close()) }()
		measure.Check(l.NewIdle(func() {
			if left--; left == 0 {
				l.Stop()
			}
		}).Start())
		return timed(iterations, func() { measure.Check(l.Run(background)) })
	}
}

func instrumentCost() {
	provider := sdk.NewMeterProvider(sdk.WithReader(sdk.NewManualReader()))
	histogram := measure.Must(provider.Meter("bench").Float64Histogram("duration"))
	series := measure.Interleave(*rounds, turning(loop.Config{}), turning(loop.Config{Unmeasured: true}), func() float64 {
		return timed(iterations, func() {
			for i := range iterations {
				histogram.Record(background, float64(i&1023))
			}
		})
	})
	cost := measure.Minus(series[0], series[1])
	show("instrument", "ns", []string{"an iteration with it", "without", "one OpenTelemetry record", "its cost"}, append(series, cost))
	measure.AtMost("instrument: cost over one record's", measure.Ratio(cost, series[2]), 0.5)
}

func memory() {
	const connections = 15_000
	heap := func() float64 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapInuse + stats.StackInuse)
	}
	l, accepted := newLoop(), 0
	listener := measure.Must(l.ListenTCP(netip.MustParseAddrPort("127.0.0.1:0"), loop.ListenOptions{}, func(conn *loop.Stream, err error) {
		echoStream(conn, err)
		if accepted++; accepted == connections {
			l.Stop()
		}
	}))
	before := heap()
	clients := measure.Start(-1, self(), "-run", "connect", listener.LocalAddr().String(), fmt.Sprint(connections))
	measure.Check(l.Run(background))
	measure.AtMost("bytes for an idle connection, of 15,000", measure.Median([]float64{(heap() - before) / connections}), 400)
	clients.Stop()
	measure.Check(l.Close())
}

// holdConnections opens connections and keeps them until it is ended.
func holdConnections(arguments []string) float64 {
	var held []net.Conn
	for range number(arguments[1]) {
		conn := measure.Must(net.Dial("tcp", arguments[0]))
		measure.Check(conn.(*net.TCPConn).SetLinger(0)) // leaves no port in TIME_WAIT
		held = append(held, conn)
	}
	time.Sleep(time.Hour)
	return float64(len(held))
}
