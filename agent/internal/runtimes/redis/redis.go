// Package redis is what is known of Redis and Valkey.
package redis

import (
	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/runtimes/native"
	"github.com/loopscope/loopscope/instrument"
)

// Runtime is a Redis or Valkey server.
var Runtime = &runtime{native.Runtime{
	Facts: facts.Traits{
		Name: "redis", Programs: []string{"redis-server", "valkey-server"},
		Design: facts.EventLoop, LoopsOnMainThread: true, ShowsLoopFrame: true,
		Advice: map[instrument.Cause]string{
			instrument.CauseCPU:   "One command or script ran long. Find it with SLOWLOG GET, and prefer SCAN, UNLINK and smaller values.",
			instrument.CauseIO:    "Redis waited for its disk. Check the disk's latency, and appendfsync.",
			instrument.CauseChild: "Forking to save took long. Keep the data set smaller or save on a replica, and turn transparent huge pages off.",
		},
	},
	Symbol:        "aeCreateEventLoop",
	LoopFunctions: map[string]int{"aeMain": 2},
	Dispatchers:   []string{"aeProcessEvents"},
}}

type runtime struct{ native.Runtime }
