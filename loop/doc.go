// Package loop is an event loop that behaves like libuv's and measures itself.
//
// A [Loop] runs callbacks on one goroutine. Handles are long-lived: a [Timer], a [Hook], an [Async],
// a [Listener], a [Stream], a [UDP] socket, a [Watch] on a descriptor, a [Signal], a [Process], a
// [FileWatch]. Requests are one operation each: a write, a connect, or a [Job] for the thread pool.
// Each iteration runs these phases:
//
//	pending   the callbacks of requests that finished since the last pass
//	idle      idle hooks
//	prepare   prepare hooks
//	poll      wait for I/O, then its callbacks, finished jobs, posts, signals and child exits
//	pending   again, up to eight passes
//	check     check hooks
//	closing   close callbacks
//	timers    the timers that are due
//
// # The contract
//
//   - Only [Loop.Post], [Loop.PostContext], [Async.Send] and the instrument's readers are safe from any
//     goroutine. All else belongs to the loop's callbacks, or to one goroutine while it is not running.
//   - No callback runs inside the call that asked for it.
//   - A request that returns an error was not accepted and gets no callback. One that is accepted gets
//     exactly one, with [ErrCanceled] if its handle or its loop is closed first.
//   - The bytes given to a read callback are the loop's, and valid only until it returns.
//   - A write never keeps the caller's slice, unless the method's name has Retained in it.
//   - A panic is never recovered. From a callback it passes through Run, after which the loop can
//     be run again or closed. From a job it ends the program.
//   - Signals come through os/signal and children through os/exec, so the rest of the program
//     keeps its own.
//
// # The instrument
//
// A loop is an [instrument.Source], and so is [All]. Snapshots hold a histogram for each phase,
// utilization, lag, timer lateness, poll timeouts and the thread pool's state. A watchdog reports
// stalls, spins and a starved pool while they go on, with the callback, its stack and the cause.
// An idle loop and its watchdog use no CPU.
package loop
