package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"google.golang.org/grpc/grpclog"

	"github.com/loopscope/loopscope/cmd/loopscope/internal/console"
	"github.com/loopscope/loopscope/instrument"
)

// All output goes through these, so that no reader can hold up the watching.
var stdout, stderr = console.Open(os.Stdout, os.Stderr)

// readerGrace is how long a reader can delay each step of the exit, once a signal has asked for it.
const readerGrace = 2 * time.Second

var (
	// signalled is closed by noteSignal, once a signal has asked loopscope to end.
	signalled  = make(chan struct{})
	noteSignal = sync.OnceFunc(func() { close(signalled) })
)

// redirectLogs sends the libraries' logs to stderr's queue. The default slog logger also takes
// those of package log, and so net/http's and OpenTelemetry's error handler's.
func redirectLogs() {
	handler := slog.NewTextHandler(stderr, nil)
	slog.SetDefault(slog.New(handler))
	otel.SetLogger(logr.FromSlogHandler(handler))
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, stderr))
}

// say tells the operator something, in one line. It never blocks.
func say(message string) { sayTo(stderr, message) }

func sayTo(out *console.Queue, message string) {
	_, _ = fmt.Fprintln(out, "loopscope:", instrument.Printable(message))
}

// awaitWritten reports whether done was closed. Like any program, loopscope waits for its readers
// without limit, but after a signal only for readerGrace.
func awaitWritten(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-signalled:
	}
	select {
	case <-done:
		return true
	case <-time.After(readerGrace):
		return false
	}
}

// flushOutput must precede every exit.
func flushOutput() {
	awaitWritten(stdout.Drained())
	if stderr != stdout {
		awaitWritten(stderr.Drained())
	}
}

// droppedLines counts the lines for which the queues had no room.
func droppedLines() uint64 {
	if stderr == stdout {
		return stdout.Dropped()
	}
	return stdout.Dropped() + stderr.Dropped()
}
