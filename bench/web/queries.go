package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/loopscope/loopscope/agent/history"
	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/bench/measure"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

const (
	storedLoops = 100
	// stallEvery is how often each loop has stalled: 50,400 events in all.
	stallEvery = 20 * time.Minute
)

// fill stores what seven days of watching the fleet leave behind.
func fill(store *history.Store, loops *fleet, now time.Time) {
	for _, tier := range timeline.Tiers {
		for at := now.Add(-cmp.Or(tier.Keep, limits.Age)).Truncate(tier.Step); at.Before(now); at = at.Add(tier.Step) {
			var bins []timeline.Bin
			for _, l := range loops.loops {
				bins = append(bins, timeline.Bin{Loop: l.Loop, Step: tier.Step, Start: at, Measures: timeline.Between(l, loops.after(l, l.Time.Add(tier.Step)))})
			}
			measure.Check(store.SaveBins(bins))
		}
	}
	for at := now.Add(-limits.Age); at.Before(now); at = at.Add(stallEvery) {
		var events []*instrument.Event
		for i := range storedLoops {
			events = append(events, new(loops.stall(i, at.Add(stallEvery/storedLoops*time.Duration(i)))))
		}
		measure.Check(store.SaveEvents(events))
	}
}

// queries times each request behind a page, through HTTP, each time for another loop.
func queries(scratch, path string) {
	path = cmp.Or(path, filepath.Join(scratch, "history.db"))
	_, missing := os.Stat(path)
	store := measure.Must(history.Open(path, limits))
	defer func() { measure.Check(store.Close()) }()
	loops := newFleet(storedLoops, time.Now().Add(-limits.Age))
	if missing != nil {
		fill(store, loops, time.Now())
	}
	fmt.Printf("%d loops and seven days take %d MB\n", storedLoops, measure.Must(os.Stat(path)).Size()/1e6)

	handler := api.New(loops, api.Options{Token: token, History: store})
	defer handler.Close()
	server := httptest.NewServer(handler)
	defer server.Close()
	var some struct{ Events []instrument.Event }
	measure.Check(json.NewDecoder(request(server.URL + "/api/v1/events?to=3d").Body).Decode(&some))

	for _, query := range []string{
		"loops", "loops?past=true", "loops/LOOP",
		"loops/LOOP/series?from=15m", "loops/LOOP/series?from=3h", "loops/LOOP/series?from=18h", "loops/LOOP/series?from=7d", "loops/LOOP/series?from=70m&to=60m",
		"events?limit=8", "events?limit=50&from=7d", "events?limit=50&from=4d&to=3d", "events?limit=200&from=7d&loop=LOOP",
		"events?limit=50&from=7d&fingerprint=FINGERPRINT", "events?limit=50&from=7d&cause=gc", "events?limit=50&from=7d&cause=cpu&type=spin",
		"problems?limit=50&from=1h", "problems?limit=50&from=24h", "problems?limit=50&from=7d", "problems?limit=50&from=7d&cause=io", "problems?limit=50&from=7d&loop=LOOP",
		"events/EVENT", "events/EVENT/text", "events/EVENT/pprof",
	} {
		var times []float64
		for _, e := range some.Events[:15] {
			began := time.Now()
			body := request(server.URL + "/api/v1/" + strings.NewReplacer("LOOP", e.Loop, "EVENT", e.ID, "FINGERPRINT", e.Fingerprint).Replace(query)).Body
			measure.Must(io.Copy(io.Discard, body))
			measure.Check(body.Close())
			times = append(times, instrument.Ms(time.Since(began)))
		}
		measure.AtMost(query+", ms", measure.Median(times), 100)
	}
}
