// This program has two embedded loops, and does on the first what each line of its input says.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/loopscope/loopscope/loop"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func start(name string) (l *loop.Loop, closed chan error) {
	l, closed = must(loop.New(loop.Config{Name: name})), make(chan error)
	must(l.NewAsync(func() {}))
	go func() {
		must(0, l.Run(context.Background()))
		closed <- l.Close()
	}()
	return l, closed
}

func nap() { time.Sleep(400 * time.Millisecond) }

func blink() { time.Sleep(95 * time.Millisecond) }

func main() {
	first, _ := start("first")
	second, closed := start("second")
	commands := map[string]func(){
		"nap":   func() { must(first.After(0, nap)) },
		"blink": func() { must(first.After(0, blink)) },
		"hang":  func() { must(first.After(0, func() { select {} })) },
		"tick":  func() { must(first.Every(5*time.Millisecond, func() {})) },
		"starve": func() {
			for range 5 {
				must(first.Work(context.Background(), func() error { nap(); return nil }, nil))
			}
		},
		"close": func() {
			must(0, second.Post(second.Stop))
			must(0, <-closed)
		},
	}
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		must(0, first.Post(commands[lines.Text()]))
	}
}
