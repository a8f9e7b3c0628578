// Command goserver runs long goroutines on whichever threads have just polled.
package main

import (
	"io"
	"log"
	"net"
	"time"
)

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			for start := time.Now(); time.Since(start) < 200*time.Millisecond; {
			}
			_ = conn.Close()
		}
	}()
	for range 4 {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			log.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, conn)
		time.Sleep(20 * time.Millisecond)
	}
}
