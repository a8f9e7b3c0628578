package main

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/cloudwego/netpoll"
	"github.com/lesismal/nbio"
	"github.com/panjf2000/gnet/v2"

	"github.com/loopscope/loopscope/bench/measure"
	"github.com/loopscope/loopscope/loop"
)

// servers are echo servers, each written the way that its library's examples are, with one loop.
var servers = map[string]func(addr string){
	"loop": serveLoop, "gnet": serveGnet, "nbio": serveNbio, "netpoll": serveNetpoll, "net": serveNet,
}

func ready() { fmt.Println("ready") }

func newLoop() *loop.Loop { return measure.Must(loop.New(loop.Config{})) }

func echoStream(conn *loop.Stream, err error) {
	measure.Check(err)
	conn.Throttle(conn)
	measure.Check(conn.Read(func(data []byte, err error) {
		if err != nil || conn.Write(data, nil) != nil {
			conn.End()
		}
	}))
}

func serveLoop(addr string) {
	l := newLoop()
	measure.Must(l.ListenTCP(netip.MustParseAddrPort(addr), loop.ListenOptions{}, echoStream))
	socket := measure.Must(l.ListenUDP(netip.MustParseAddrPort(addr), loop.ListenOptions{}))
	measure.Check(socket.Read(func(data []byte, from netip.AddrPort, err error) {
		measure.Check(err)
		measure.Check(socket.Send(data, from, nil))
	}))
	ready()
	measure.Check(l.Run(background))
}

type gnetEcho struct {
	gnet.BuiltinEventEngine
	booted func()
	opened func(gnet.Conn)
}

func (e *gnetEcho) OnBoot(gnet.Engine) gnet.Action { e.booted(); return gnet.None }

func (e *gnetEcho) OnOpen(conn gnet.Conn) ([]byte, gnet.Action) {
	e.opened(conn)
	return nil, gnet.None
}

func (*gnetEcho) OnTraffic(conn gnet.Conn) gnet.Action {
	data, err := conn.Next(-1)
	if err == nil {
		_, err = conn.Write(data)
	}
	if err != nil {
		return gnet.Close
	}
	return gnet.None
}

func (e *gnetEcho) serve(addr string) {
	measure.Check(gnet.Run(e, "tcp://"+addr, gnet.WithLogger(quiet{})))
}

// quiet keeps gnet's log out of the results.
type quiet struct{}

func (quiet) Debugf(string, ...any) {}
func (quiet) Infof(string, ...any)  {}
func (quiet) Warnf(string, ...any)  {}
func (quiet) Errorf(string, ...any) {}
func (quiet) Fatalf(format string, arguments ...any) {
	measure.Check(fmt.Errorf(format, arguments...))
}

func serveGnet(addr string) { (&gnetEcho{booted: ready, opened: func(gnet.Conn) {}}).serve(addr) }

func serveNbio(addr string) {
	engine := nbio.NewEngine(nbio.Config{Network: "tcp", Addrs: []string{addr}, NPoller: 1})
	engine.OnData(func(conn *nbio.Conn, data []byte) { _, _ = conn.Write(data) }) // a failure closes it
	measure.Check(engine.Start())
	ready()
	select {}
}

func serveNetpoll(addr string) {
	listener := measure.Must(netpoll.CreateListener("tcp", addr))
	server := measure.Must(netpoll.NewEventLoop(func(_ context.Context, conn netpoll.Connection) error {
		reader, writer := conn.Reader(), conn.Writer()
		defer reader.Release() //nolint:errcheck // it has no failure
		data, err := reader.Next(reader.Len())
		if err == nil {
			_, err = writer.WriteBinary(data)
		}
		if err != nil {
			return err
		}
		return writer.Flush()
	}))
	ready()
	measure.Check(server.Serve(listener))
}

func serveNet(addr string) {
	listener := measure.Must(net.Listen("tcp", addr))
	ready()
	for {
		conn := measure.Must(listener.Accept())
		go func() {
			defer conn.Close() //nolint:errcheck // the client has gone
			buffer := make([]byte, 4096)
			for n, err := conn.Read(buffer); err == nil; n, err = conn.Read(buffer) {
				_, _ = conn.Write(buffer[:n]) // the next read fails too
			}
		}()
	}
}
