package loop_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/loopscope/loopscope/loop"
)

// overflow is more than the kernel buffers for a connection that is not being read.
const overflow = 32 << 20

func TestEchoOverTCPAndUnixSockets(t *testing.T) {
	each(t, func(r *rig) {
		path := filepath.Join(r.TempDir(), "s")
		tcp, unix := must(r.l.ListenTCP(loopback, loop.ListenOptions{}, echo)), must(r.l.ListenUnix(path, echo))
		tcp.Unref()
		unix.Unref()
		for _, connect := range []func() (*loop.Stream, error){
			func() (*loop.Stream, error) { return r.l.ConnectTCP(tcp.LocalAddr(), r.result("connected")) },
			func() (*loop.Stream, error) { return r.l.ConnectUnix(path, r.result("connected")) },
		} {
			conn := must(connect())
			check(conn.Write([]byte("one "), r.result("written")))
			check(conn.Writev([][]byte{[]byte("two"), nil, []byte(" three")}, nil))
			check(conn.CloseWrite(r.result("half-closed")))
			r.is(conn.Write([]byte("four"), nil), syscall.EPIPE)
			r.collect(conn)
			r.run()
			r.saw("connected, written, half-closed, one two three: EOF")
		}
		unix.Close()
		r.is(second(os.Stat(path)), os.ErrNotExist)
	})
}

func TestAddresses(t *testing.T) {
	r := newRig(t, loop.Config{})
	conn, peer := r.connection()
	r.equal("local", conn.LocalAddr(), peer.RemoteAddr())
	r.equal("remote", conn.RemoteAddr(), peer.LocalAddr())
	r.equal("kind", conn.Kind(), "tcp")
	check(errors.Join(conn.SetNoDelay(false), conn.SetKeepAlive(true)))
	r.equal("keep-alive", must(syscall.GetsockoptInt(conn.Fd(), syscall.SOL_SOCKET, syscall.SO_KEEPALIVE)) != 0, true)

	taken := must(r.l.ListenTCP(loopback, loop.ListenOptions{}, echo)).LocalAddr()
	r.is(second(r.l.ListenTCP(taken, loop.ListenOptions{}, echo)), syscall.EADDRINUSE)
	r.equal("no address", second(r.l.ListenTCP(netip.AddrPort{}, loop.ListenOptions{}, echo)), "listen: no IP address")
	r.equal("TLS", second(r.l.Adopt(tls.Client(peer, nil))), "adopt *tls.Conn: it is not a plain socket")
}

func TestConnectFailures(t *testing.T) {
	each(t, func(r *rig) {
		// A connection's own port is ours, and nothing listens on it.
		_, peer := r.connection()
		refused := must(r.l.ConnectTCP(peer.LocalAddr().(*net.TCPAddr).AddrPort(), r.result("connect")))
		check(refused.Write([]byte("x"), r.result("write")))
		r.run()
		r.saw("connect: connection refused, write: connection refused")

		must(r.l.ConnectUnix(filepath.Join(r.TempDir(), "none"), r.result("connect")))
		r.saw("")
		r.run()
		r.saw("connect: no such file or directory")
	})
}

func TestCloseCancelsRequestsBeforeItsCallback(t *testing.T) {
	each(t, func(r *rig) {
		listener := must(r.l.ListenTCP(loopback, loop.ListenOptions{}, func(*loop.Stream, error) {}))
		listener.Unref()
		conn := must(r.l.ConnectTCP(listener.LocalAddr(), r.result("connect")))
		check(conn.Write([]byte("x"), r.result("write")))
		check(conn.CloseWrite(r.result("half-close")))
		conn.OnClose(r.noting("closed"))
		check(r.l.NewCheck(r.l.Stop).Start())
		conn.Close()
		r.saw("")
		r.run()
		r.saw("connect: context canceled, write: context canceled, half-close: context canceled, closed")
	})
}

func TestDataWithEOFIsDeliveredAndStreamStaysWritable(t *testing.T) {
	each(t, func(r *rig) {
		conn, peer := r.connection()
		must(peer.Write([]byte("last words")))
		check(peer.CloseWrite())
		check(conn.Read(func(data []byte, err error) { r.result(string(data))(err) }))
		r.run()
		r.saw("last words, : EOF")
		check(conn.Write([]byte("reply"), nil))
		conn.End()
		r.equal("reply", string(must(io.ReadAll(peer))), "reply")
	})
}

func TestReset(t *testing.T) {
	each(t, func(r *rig) {
		reader, peer := r.connection()
		check(errors.Join(peer.SetLinger(0), peer.Close()))
		r.collect(reader)
		r.run()
		r.saw(": connection reset by peer")

		writer, peer := r.connection()
		check(writer.WriteRetained([][]byte{make([]byte, overflow)}, r.result("write")))
		check(errors.Join(peer.SetLinger(0), peer.Close()))
		r.run()
		r.saw("write: connection reset by peer")
		r.is(writer.Write([]byte("x"), nil), syscall.ECONNRESET)

		conn, peer := r.connection()
		check(conn.Reset())
		r.is(second(peer.Read(make([]byte, 1))), syscall.ECONNRESET)
	})
}

func TestReaderThatNeverReads(t *testing.T) {
	each(t, func(r *rig) {
		conn, _ := r.connection()
		conn.SetWriteLimit(1 << 20)
		accepted, called := 0, 0
		for _, size := range []int{4096, 0} {
			var err error
			for block := make([]byte, size); err == nil; {
				if err = conn.Write(block, func(error) { called++ }); err == nil {
					accepted++
				}
			}
			r.is(err, loop.ErrQueueFull)
		}
		if !conn.Full() || conn.Buffered() > 1<<20 {
			r.Errorf("%d bytes are queued", conn.Buffered())
		}
		check(r.l.Close())
		r.equal("callbacks", called, accepted)
	})
}

func TestThrottleBoundsAnEchoServer(t *testing.T) {
	each(t, func(r *rig) {
		conn, peer := r.connection()
		echo(conn, nil)
		sent := make([]byte, overflow)
		must(rand.NewChaCha8([32]byte{}).Read(sent))
		go func() { must(peer.Write(sent)); check(peer.CloseWrite()) }()

		// The peer starts to read only when the server is holding back.
		received, most := make(chan []byte, 1), 0
		check(r.l.NewCheck(func() {
			if conn.Full() && most < loop.HighWater {
				go func() { received <- must(io.ReadAll(peer)) }()
			}
			most = max(most, conn.Buffered())
		}).Start())
		conn.OnClose(r.l.Stop)
		r.run()
		r.equal("echoed", bytes.Equal(<-received, sent), true)
		if most > 2*loop.HighWater {
			r.Errorf("%d bytes were queued", most)
		}
	})
}

func TestRandomWritesArriveInOrder(t *testing.T) {
	each(t, func(r *rig) {
		conn, peer := r.connection()
		check(syscall.SetsockoptInt(conn.Fd(), syscall.SOL_SOCKET, syscall.SO_SNDBUF, 128<<10))
		received := make(chan []byte)
		go func() { received <- must(io.ReadAll(peer)) }()

		source := rand.NewChaCha8([32]byte{1})
		random := rand.New(source)
		var sent []byte
		writes, asked, answered := 0, 0, 0
		fill := func() {
			for ; !conn.Full() && writes < 1500; writes++ {
				slices := make([][]byte, 1+random.IntN(2)*random.IntN(100))
				for i := range slices {
					slices[i] = make([]byte, random.IntN(1<<random.IntN(13)))
					must(source.Read(slices[i]))
					sent = append(sent, slices[i]...)
				}
				var done func(error)
				if turn := asked; random.IntN(2) == 0 {
					asked, done = asked+1, func(err error) { check(err); r.equal("callback", turn, answered); answered++ }
				}
				switch {
				case random.IntN(3) == 0:
					check(conn.WriteRetained(slices, done))
					continue
				case len(slices) == 1:
					check(conn.Write(slices[0], done))
				default:
					check(conn.Writev(slices, done))
				}
				for _, p := range slices {
					clear(p)
				}
			}
			if writes == 1500 {
				conn.End()
			}
		}
		conn.OnDrain(fill)
		fill()
		r.run()
		r.equal("intact", bytes.Equal(<-received, sent), true)
		r.equal("callbacks", answered, asked)
	})
}

func TestStopRead(t *testing.T) {
	each(t, func(r *rig) {
		conn, peer := r.connection()
		check(conn.Read(func([]byte, error) { r.note("stopped reader") }))
		conn.StopRead()
		must(peer.Write([]byte("kept")))
		check(peer.Close())
		r.run()
		r.collect(conn)
		r.run()
		r.saw("kept: EOF")
	})
}

func TestBusySocketDoesNotStarveTheLoop(t *testing.T) {
	each(t, func(r *rig) {
		ours, theirs := r.pipe()
		// Each read finds the pipe full again.
		block, reads := make([]byte, 64<<10), 0
		must(theirs.Write(block))
		check(must(r.l.OpenStream(ours)).Read(func(data []byte, _ error) { reads++; must(theirs.Write(data)) }))
		check(r.l.RunOnce(background))
		r.equal("reads for one event", reads, 32)
	})
}

func TestDataLeftAfterTheCapIsRead(t *testing.T) {
	each(t, func(r *rig) {
		conn, peer := r.connection()
		r.l.ShrinkReads(2)
		must(peer.Write(make([]byte, 200)))
		total := 0
		check(conn.Read(func(data []byte, _ error) {
			if total += len(data); total == 200 {
				conn.Close()
			}
		}))
		r.run()
		r.equal("iterations", r.l.Snapshot().Iterations, 4)
	})
}

func TestDataAfterAnUrgentByteIsRead(t *testing.T) {
	each(t, func(r *rig) {
		conn, peer := r.connection()
		check(must(peer.SyscallConn()).Control(func(fd uintptr) { check(syscall.Sendto(int(fd), []byte("before!"), syscall.MSG_OOB, nil)) }))
		must(peer.Write([]byte("after")))
		check(conn.Read(func(data []byte, _ error) {
			if r.note(string(data)); string(data) == "after" {
				conn.Close()
			}
		}))
		r.run()
		r.saw("before, after")
	})
}

func TestReusePortSpreadsOverLoops(t *testing.T) {
	addr, served := loopback, make(chan int, 1)
	for i := range 2 {
		r := newRig(t, loop.Config{})
		addr = must(r.l.ListenTCP(addr, loop.ListenOptions{ReusePort: true}, func(conn *loop.Stream, _ error) {
			conn.Close()
			served <- i
		})).LocalAddr()
		r.start()
	}
	var counts [2]int
	for range 64 {
		check(must(net.Dial("tcp", addr.String())).Close())
		counts[<-served]++
	}
	if counts[0] == 0 || counts[1] == 0 {
		t.Errorf("connections by loop: %v", counts)
	}
}

func TestDrain(t *testing.T) {
	each(t, func(r *rig) {
		listener := must(r.l.AdoptListener(must(net.Listen("tcp", loopback.String())), echo))
		conn, peer := r.connection()
		echo(conn, nil)
		must(r.l.Every(time.Hour, doze))
		check(r.l.Drain(time.Hour, r.result("drained")))
		r.equal("listener closed", listener.Closed(), true)
		must(peer.Write([]byte("in flight")))
		check(peer.CloseWrite())
		r.run()
		r.saw("drained")
		r.equal("answer", string(must(io.ReadAll(peer))), "in flight")

		stuck, _ := r.connection()
		check(stuck.WriteRetained([][]byte{make([]byte, overflow)}, r.result("write")))
		check(r.l.Drain(5*ms, r.result("drained")))
		r.run()
		r.saw("write: context canceled, drained: " + context.DeadlineExceeded.Error())
	})
}

func TestUDP(t *testing.T) {
	each(t, func(r *rig) {
		server := must(r.l.ListenUDP(loopback, loop.ListenOptions{}))
		client := must(r.l.AdoptUDP(must(net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(server.LocalAddr())))))
		check(server.Read(func(data []byte, from netip.AddrPort, err error) {
			check(err)
			r.equal("sender", from, client.LocalAddr())
			check(server.Send(data, from, nil))
		}))
		server.Unref()
		check(client.Read(func(data []byte, _ netip.AddrPort, err error) {
			if r.note(len(data), err); len(data) == 60000 {
				client.StopRead()
			}
		}))
		for _, size := range []int{5, 0, 60000} {
			check(client.Send(make([]byte, size), netip.AddrPort{}, check))
		}
		r.run()
		r.saw("5 <nil>, 0 <nil>, 60000 <nil>")
		r.is(client.Send(make([]byte, 70000), netip.AddrPort{}, nil), syscall.EMSGSIZE)
		r.is(server.Send(nil, netip.MustParseAddrPort("[::1]:9"), nil), syscall.EAFNOSUPPORT)

		// A connected socket hears only from its peer, so the server's own port now refuses.
		check(syscall.Connect(server.Fd(), &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(server.LocalAddr().Port())}))
		check(client.Read(func(_ []byte, _ netip.AddrPort, err error) { r.result("read")(err); client.Close() }))
		check(client.Send(nil, netip.AddrPort{}, r.result("sent")))
		r.run()
		r.saw("sent, read: connection refused")
	})
}
