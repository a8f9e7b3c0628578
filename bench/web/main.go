// Command web measures the dashboard, the API and the history.
//
//	go run ./web [page | cost | history [FILE]]
//
// With no argument it measures all three. A history FILE is filled if it does not exist, and kept.
package main

import (
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/loopscope/loopscope/agent/history"
	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/bench/measure"
	"github.com/loopscope/loopscope/dashboard"
	"github.com/loopscope/loopscope/instrument"
)

const token = "benchmark"

// limits are the agent's defaults.
var limits = history.Limits{Age: 7 * 24 * time.Hour, Bytes: 512e6}

func main() {
	scratch := measure.Must(os.MkdirTemp("", "loopscope-bench"))
	defer func() { measure.Check(os.RemoveAll(scratch)) }()
	arguments := append(os.Args[1:], "", "")
	switch part := arguments[0]; part {
	case "":
		page(scratch)
		cost(scratch)
		queries(scratch, "")
	case "page":
		page(scratch)
	case "cost":
		cost(scratch)
	case "history":
		queries(scratch, arguments[1])
	default:
		log.Printf("no part is called %q; there are page, cost and history", part)
	}
}

// site serves a source as the agent does, with a new history on disk.
func site(scratch string, source instrument.Source) (url string, stop func()) {
	store := measure.Must(history.Open(filepath.Join(measure.Must(os.MkdirTemp(scratch, "data")), "history.db"), limits))
	handler := dashboard.New(source, api.Options{Token: token, History: store})
	server := httptest.NewServer(handler)
	return server.URL, func() {
		handler.Close()
		server.Close()
		measure.Check(store.Close())
	}
}
