// Echo is a TCP echo server on an embedded loop. It logs the loop's stalls, and on an interrupt
// gives its connections some seconds to finish.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/loopscope/loopscope/loop"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:7000", "the `host:port` to listen on")
	flag.Parse()
	if err := serve(*addr); err != nil {
		log.Fatal(err)
	}
}

func serve(addr string) (err error) {
	l, err := loop.New(loop.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()

	notices := l.Subscribe(16)
	go func() {
		for notice := range notices.C {
			if notice.Event != nil {
				log.Print(notice.Event.Summary)
			}
		}
	}()

	if _, err := l.Notify(func(os.Signal) { report(l.Drain(2*time.Second, report)) }, os.Interrupt, syscall.SIGTERM); err != nil {
		return err
	}
	socket, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	listener, err := l.AdoptListener(socket, echo)
	if err != nil {
		return err
	}
	log.Print("listening on ", listener.LocalAddr())
	return l.Run(context.Background())
}

func echo(conn *loop.Stream, err error) {
	if err != nil {
		report(err)
		return
	}
	conn.Throttle(conn) // read no faster than the client does
	err = conn.Read(func(data []byte, err error) {
		if err != nil || conn.Write(data, nil) != nil {
			conn.End()
		}
	})
	if err != nil {
		report(err)
		conn.Close()
	}
}

func report(err error) {
	if err != nil {
		log.Print(err)
	}
}
