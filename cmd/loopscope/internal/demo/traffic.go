package demo

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"net/netip"
	"os"
	"time"

	"github.com/loopscope/loopscope/loop"
)

const clients = 8

// startTraffic gives the loop a healthy few percent of work: a server on loopback, clients that
// call it, and some jobs for the thread pool.
func startTraffic(l *loop.Loop) error {
	server, err := l.ListenTCP(netip.MustParseAddrPort("127.0.0.1:0"), loop.ListenOptions{}, serve)
	if err != nil {
		return err
	}
	for range clients {
		if err := startClient(l, server.LocalAddr()); err != nil {
			return err
		}
	}
	_, err = l.Every(100*time.Millisecond, func() { housekeep(l) })
	return errors.Join(err, l.NewCheck(func() { compute(5 * time.Microsecond) }).Start())
}

func serve(conn *loop.Stream, err error) {
	if err != nil {
		report(err)
		return
	}
	conn.Throttle(conn)
	report(conn.Read(func(request []byte, err error) {
		compute(rand.N(400 * time.Microsecond))
		if err == nil {
			err = conn.Write(request, func(error) {})
		}
		if err != nil {
			conn.Close()
		}
	}))
}

func startClient(l *loop.Loop, server netip.AddrPort) error {
	conn, err := l.ConnectTCP(server, report)
	if err != nil {
		return err
	}
	think := l.NewTimer(func() { report(conn.Write([]byte("ping"), nil)) })
	return errors.Join(think.Start(0, 0), conn.Read(func(_ []byte, err error) {
		if err == nil {
			report(think.Start(rand.N(150*time.Millisecond), 0))
		}
	}))
}

func housekeep(l *loop.Loop) {
	ctx := context.Background()
	_, err := l.Stat(ctx, os.TempDir(), func(fs.FileInfo, error) {})
	report(err)
	_, err = l.Work(ctx, func() error { compute(rand.N(time.Millisecond)); return nil }, report)
	report(err)
}
