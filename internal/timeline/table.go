package timeline

import (
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// Vitals is how a loop is doing now.
type Vitals struct {
	Liveness    instrument.Liveness `json:"liveness" enum:"idle,running,saturated,spinning,stalled,exited"`
	Severity    int                 `json:"severity" doc:"Higher is worse. Loops are listed by it."`
	Utilization *float64            `json:"utilization,omitempty" doc:"Of the last few seconds."`
	LagMS       *float64            `json:"lag_ms,omitempty" doc:"The highest 99th percentile among the last ten seconds."`
	PoolQueued  *int                `json:"pool_queued,omitempty"`
	Starved     bool                `json:"pool_starved,omitempty"`
}

// Trouble is an event in a few words.
type Trouble struct {
	ID         string           `json:"id"`
	State      instrument.State `json:"state"`
	Start      time.Time        `json:"start"`
	DurationMS float64          `json:"duration_ms"`
	Cause      instrument.Cause `json:"cause,omitempty"`
	Summary    string           `json:"summary"`
}

// Pulse is the part of a loop that only the live table has.
type Pulse struct {
	Now       *Vitals  `json:"now,omitempty" doc:"Absent for a loop that is no longer watched."`
	Heartbeat string   `json:"heartbeat,omitempty" doc:"One character a second, oldest first: '.' idle, '0' to '9' tenths of utilization, 'F' saturated, 'P' spinning, 'S' stalled, '?' not measured, 'X' exited."`
	LastStall *Trouble `json:"last_stall,omitempty"`
}

// Loop is a loop's totals since measuring began, and how it is doing now.
type Loop struct {
	instrument.Summary
	Pulse
}

// Row is a loop in the live table.
type Row struct {
	instrument.Identity
	SharedPoller bool `json:"shared_poller,omitempty"`
	Quiet        bool `json:"quiet,omitempty"`
	Pulse
}

// Table is the stream's first message.
type Table struct {
	Time    time.Time           `json:"time"`
	Rows    []Row               `json:"rows"`
	Ongoing []*instrument.Event `json:"ongoing"`
}

// Tick is the stream's message of each second.
type Tick struct {
	Time    time.Time `json:"time"`
	Added   []Row     `json:"added,omitempty" doc:"Rows that are new, or replace the one of their loop."`
	Beats   []Beat    `json:"beats,omitempty"`
	Removed []string  `json:"removed,omitempty"`
	Over    []string  `json:"over,omitempty" doc:"Ongoing events that are no longer followed, though their end was not reported."`
}

// Beat is one more second of a loop.
type Beat struct {
	Loop string `json:"loop"`
	Beat string `json:"beat" doc:"The next character of the loop's heartbeat."`
	Vitals
}

// News is the stream's message for each report of an event.
type News struct {
	Time  time.Time         `json:"time"`
	Event *instrument.Event `json:"event"`
	Loop  *Pulse            `json:"loop,omitempty" doc:"The event's loop, as the event leaves it."`
}

func rows(loops []*watched) []Row {
	rows := make([]Row, len(loops))
	for i, w := range loops {
		rows[i] = Row{w.last.Identity, w.last.SharedPoller, w.last.Quiet, w.pulse()}
	}
	return rows
}

func beatsOf(loops []*watched) []Beat {
	beats := make([]Beat, len(loops))
	for i, w := range loops {
		beats[i] = Beat{w.last.Loop, string(w.heartbeat[len(w.heartbeat)-1:]), *w.vitals()}
	}
	return beats
}
