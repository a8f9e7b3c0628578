package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/loopscope/loopscope/bench/measure"
)

func request(url string) *http.Response {
	r := measure.Must(http.NewRequest(http.MethodGet, url, nil))
	r.Header.Set("Authorization", "Bearer "+token)
	response := measure.Must(http.DefaultClient.Do(r))
	if response.StatusCode != http.StatusOK {
		measure.Check(fmt.Errorf("%s: %s", url, response.Status))
	}
	return response
}

// cost measures this process's CPU time while it serves, in spans that each hold one save of
// the series, less that of making up the loops.
func cost(scratch string) {
	const span = 10 * time.Second
	percent := func(during func()) float64 {
		before := measure.CPUTime(os.Getpid())
		during()
		return 100 * float64(measure.CPUTime(os.Getpid())-before) / float64(span)
	}
	for _, size := range []int{100, 1000} {
		loops := newFleet(size, time.Now())
		source := percent(func() {
			for range span / time.Second {
				loops.Loops()
				time.Sleep(time.Second)
			}
		})
		url, stop := site(scratch, loops)
		time.Sleep(2 * time.Second)
		alone := percent(func() { time.Sleep(span) })
		stream := request(url + "/api/v1/stream").Body
		go func() { _, _ = io.Copy(io.Discard, stream) }()
		read := percent(func() { time.Sleep(span) })
		measure.Check(stream.Close())
		stop()
		fmt.Printf("%5d busy loops, %% of a core: %.2f with no reader, %.2f with a page open (and %.2f to make them up)\n", size, alone-source, read-source, source)
	}
}
