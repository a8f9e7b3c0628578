package main

import (
	"bufio"
	"io"
	"log"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestEchoesUntilTerminated(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	logged, logger := io.Pipe()
	log.SetOutput(logger)
	defer log.SetOutput(os.Stderr)
	ended := make(chan error)
	go func() { ended <- serve("localhost:0") }()
	lines := bufio.NewReader(logged)
	line, err := lines.ReadString('\n')
	check(err)
	go func() { _, _ = io.Copy(io.Discard, lines) }()

	_, addr, _ := strings.Cut(strings.TrimSpace(line), "listening on ")
	conn, err := net.Dial("tcp", addr)
	check(err)
	_, err = io.WriteString(conn, "hello")
	check(err)
	check(conn.(*net.TCPConn).CloseWrite())
	answer, err := io.ReadAll(conn)
	check(err)
	if string(answer) != "hello" {
		t.Errorf("got %q", answer)
	}
	check(conn.Close())
	check(syscall.Kill(os.Getpid(), syscall.SIGTERM))
	check(<-ended)
}
