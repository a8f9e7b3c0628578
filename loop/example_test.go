package loop_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"os/exec"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/loop"
)

// In these examples, check and must panic on an error.

func Example() {
	l := must(loop.New(loop.Config{}))
	must(l.After(20*time.Millisecond, func() { fmt.Println("world") }))
	must(l.After(10*time.Millisecond, func() { fmt.Println("hello") }))
	check(l.Run(context.Background())) // returns when nothing is left to wait for
	check(l.Close())
	// Output:
	// hello
	// world
}

func ExampleLoop_ListenTCP() {
	l := must(loop.New(loop.Config{}))
	server := must(l.ListenTCP(netip.MustParseAddrPort("127.0.0.1:0"), loop.ListenOptions{}, func(conn *loop.Stream, err error) {
		check(err)
		conn.Throttle(conn) // stop reading while the client is not
		check(conn.Read(func(data []byte, err error) {
			if err != nil || conn.Write(data, nil) != nil {
				conn.End()
			}
		}))
	}))

	client := must(l.ConnectTCP(server.LocalAddr(), check))
	check(client.Write([]byte("ping"), nil))
	check(client.Read(func(data []byte, _ error) {
		fmt.Println(string(data))
		client.Close()
		check(l.Drain(time.Minute, func(err error) { fmt.Println("drained:", err) }))
	}))
	check(l.Run(context.Background()))
	check(l.Close())
	// Output:
	// ping
	// drained: <nil>
}

func ExampleLoop_Work() {
	l := must(loop.New(loop.Config{}))
	var sum [sha256.Size]byte
	must(l.Work(context.Background(),
		func() error { sum = sha256.Sum256(nil); return nil }, // on the thread pool
		func(error) { fmt.Printf("%x\n", sum[:4]) },           // on the loop
	))
	check(l.Run(context.Background()))
	check(l.Close())
	// Output: e3b0c442
}

func ExampleLoop_Post() {
	l := must(loop.New(loop.Config{}))
	keepAlive := must(l.NewAsync(func() {}))
	go func() {
		check(l.Post(func() {
			fmt.Println("on the loop")
			keepAlive.Close()
		}))
	}()
	check(l.Run(context.Background()))
	check(l.Close())
	// Output: on the loop
}

func ExampleLoop_Spawn() {
	l := must(loop.New(loop.Config{}))
	child := must(l.Spawn(exec.Command("echo", "from the child"), loop.Pipes{Stdout: true}, check))
	check(child.Stdout.Read(func(data []byte, _ error) { fmt.Print(string(data)) }))
	check(l.Run(context.Background()))
	check(l.Close())
	// Output: from the child
}

// Handles answers "why does my loop not exit?".
func ExampleLoop_Handles() {
	l := must(loop.New(loop.Config{}))
	must(l.Every(time.Hour, func() {}))
	must(l.NewAsync(func() {})).Unref()
	for h := range l.Handles() {
		if h.Active() && h.Referenced() {
			fmt.Println("kept alive by a", h.Kind()) // h.String() names its callback too
		}
	}
	check(l.Close())
	// Output: kept alive by a timer
}

func ExampleLoop_Subscribe() {
	l := must(loop.New(loop.Config{Threshold: 50 * time.Millisecond}))
	notices, reported := l.Subscribe(16), make(chan struct{})
	go func() {
		defer close(reported)
		for notice := range notices.C {
			if e := notice.Event; e != nil && e.Cause == instrument.CauseLock {
				fmt.Println(e.State, e.Type, "in", e.Phase) // e.Summary has it all in a sentence
				return
			}
		}
	}()
	must(l.After(0, func() { <-reported }))
	check(l.Run(context.Background()))
	check(l.Close())
	// Output: ongoing stall in timers
}
