package main

import (
	"log"
	"slices"
	"time"

	"github.com/loopscope/loopscope/bench/measure"
	"github.com/loopscope/loopscope/dashboard"
	"github.com/loopscope/loopscope/e2e/browser"
	"github.com/loopscope/loopscope/instrument"
)

// painted resolves, after the frame in which a selector first matches, to the milliseconds
// since navigation began.
const painted = `new Promise((resolve) => {
	const look = () => (document.querySelector(%s) ? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(look));
	requestAnimationFrame(look);
})`

// scrolling scrolls for five seconds and resolves to the time that each frame took.
const scrolling = `new Promise((resolve) => {
	const gaps = [];
	let first, last;
	requestAnimationFrame(function frame(now) {
		if (last) gaps.push(now - last);
		first ??= now;
		last = now;
		scrollBy(0, 15);
		if (now - first < 5000) requestAnimationFrame(frame);
		else resolve(gaps);
	});
})`

func page(scratch string) {
	loops := newFleet(1000, time.Now())
	url, stop := site(scratch, loops)
	defer stop()
	p := browser.Open(log.Panic)
	defer p.Close()

	p.Visit(dashboard.LoginLink(url, token))
	p.See(".loops .name", "service")
	sent := browser.Eval[float64](p, `performance.getEntries().filter((e) => e.encodedBodySize && !e.name.includes('/api/')).reduce((sum, e) => sum + e.encodedBodySize, 0)`)
	measure.AtMost("assets as sent, KB", measure.Median([]float64{sent / 1e3}), 150)

	for _, view := range []struct{ name, hash string }{{"as it opens", ""}, {"all rows shown", "?all=true"}} {
		draws := measure.Interleave(9, func() float64 {
			p.Visit(url + "/#/" + view.hash)
			return browser.Eval[float64](p, painted, "canvas.heartbeat[title]")
		})
		measure.AtMost("1,000 loops, "+view.name+": navigation to drawn, ms", measure.Median(draws[0]), 1000)

		var typical, slow []float64
		for range 3 {
			browser.Eval[bool](p, `scrollTo(0, 0), true`)
			gaps := slices.Sorted(slices.Values(browser.Eval[[]float64](p, scrolling)))
			typical, slow = append(typical, gaps[len(gaps)/2]), append(slow, gaps[len(gaps)*99/100])
		}
		measure.Show("  median frame while scrolling, ms", measure.Median(typical))
		measure.AtMost("  99th percentile frame, ms", measure.Median(slow), 50)

		browser.Eval[bool](p, `scrollTo(0, 0), true`)
		var delays []float64
		for i := range 15 {
			stall := loops.stall(999-i, time.Now())
			stall.State = instrument.Ongoing
			browser.Eval[bool](p, `window.shown = `+painted+`.then(() => Date.now()), true`, `tr.stalled[data-loop="`+stall.Loop+`"]`)
			noticed := time.Now()
			loops.Publish(stall)
			delays = append(delays, browser.Eval[float64](p, `window.shown`)-float64(noticed.UnixMilli()))
			stall.State = instrument.Ended
			loops.Publish(stall)
			time.Sleep(170 * time.Millisecond) // to land at all points of the server's second
		}
		measure.AtMost("  a stall, from noticed to saved and drawn, ms", measure.Median(delays), 250)
	}
}
