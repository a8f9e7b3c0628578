// Command sourcemaps measures what original lines cost the agent, when services with large bundles
// stall again and again. Each figure is from the agent's start, so it includes reading the maps.
// Its arguments choose among minified, multi-line, inline and large; the default is all.
package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/loopscope/loopscope/bench/measure"
	"github.com/loopscope/loopscope/instrument"
)

const span = 10 * time.Second

// workload is a number of services, each with a bundle and a map of its own.
type workload struct {
	services, bundleMB, mapMB int
	// form names the workload. All but "multi-line" are bundles of one line.
	form string
}

func main() {
	loopscope := measure.Loopscope()
	for _, w := range []workload{{4, 6, 11, "minified"}, {4, 6, 11, "multi-line"}, {4, 6, 11, "inline"}, {1, 25, 50, "large"}} {
		if len(os.Args) > 1 && !slices.Contains(os.Args[1:], w.form) {
			continue
		}
		var mapped, memory, cpu []float64
		for range 3 {
			r := w.run(loopscope)
			mapped, memory, cpu = append(mapped, r.mappedPercent), append(memory, r.peakMB), append(cpu, r.cpuPercent)
		}
		fmt.Printf("%d × a bundle of %d MB with a map of %d MB, %s\n", w.services, w.bundleMB, w.mapMB, w.form)
		measure.Show("  stalls with their original line, %", measure.Median(mapped))
		measure.Show("  agent's peak resident MB", measure.Median(memory))
		measure.Show("  agent's % of a core", measure.Median(cpu))
	}
}

// service stalls for 150 ms twice a second, from when it is sent a line.
const service = `function hold() { for (const until = Date.now() + 150; Date.now() < until;); }` +
	`process.stdin.once('data', () => setInterval(hold, 500)); console.log('ready');`

// write makes a bundle whose padding maps to many sources, and whose end maps to service.ts.
func (w workload) write(file string, r *rand.Rand) {
	const sources, names, segmentLength = 2000, 30_000, 6
	var code, mappings bytes.Buffer
	var source, line, name int
	move := func(field *int, to int) string {
		difference := to - *field
		*field = to
		return vlq(difference)
	}
	code.WriteString("/*")
	for i := 1; code.Len() < w.bundleMB*1e6; i++ {
		code.WriteString(strings.Repeat("x", segmentLength))
		mappings.WriteString(vlq(segmentLength) + move(&source, 1+i/1000%sources) + move(&line, i%1000/4) + vlq(r.IntN(31)-15))
		if r.IntN(3) == 0 {
			mappings.WriteString(move(&name, r.IntN(names)))
		}
		if w.form == "multi-line" && i%8 == 0 {
			code.WriteByte('\n')
			mappings.WriteByte(';')
		} else {
			mappings.WriteByte(',')
		}
	}
	mappings.WriteString("C" + move(&source, 0) + move(&line, 40) + "A")

	numbered := func(format string, n int) (list []string) {
		for i := range n {
			list = append(list, fmt.Sprintf(format, i))
		}
		return list
	}
	fields := map[string]any{
		"version": 3, "mappings": mappings.String(), "names": numbered("identifier%d", names),
		"sources": append([]string{"service.ts"}, numbered("../node_modules/package%d/index.js", sources)...),
	}
	const sourceLine = "export const padding = 1;\n"
	missing := w.mapMB*1e6 - len(measure.Must(json.Marshal(fields)))
	fields["sourcesContent"] = []string{strings.Repeat(sourceLine, missing/(len(sourceLine)+1))}
	text, link := measure.Must(json.Marshal(fields)), filepath.Base(file)+".map"
	if w.form == "inline" {
		link = "data:application/json;base64," + base64.StdEncoding.EncodeToString(text)
	} else {
		measure.Check(os.WriteFile(file+".map", text, 0o644))
	}
	measure.Check(os.WriteFile(file, fmt.Appendf(code.Bytes(), "*/%s\n//# sourceMappingURL=%s\n", service, link), 0o644))
}

func vlq(n int) (text string) {
	const digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	bits := n << 1
	if n < 0 {
		bits = -n<<1 | 1
	}
	for ; bits >= 32; bits >>= 5 {
		text += string(digits[32|bits&31])
	}
	return text + string(digits[bits])
}

type result struct{ mappedPercent, peakMB, cpuPercent float64 }

func (w workload) run(loopscope string) (r result) {
	dir := measure.Must(os.MkdirTemp("", "sourcemaps"))
	defer os.RemoveAll(dir) //nolint:errcheck // scratch
	command := []string{loopscope, "watch", "--json", dir + "/report"}
	var services []*measure.Program
	for i := range w.services {
		file := fmt.Sprintf("%s/bundle%d.js", dir, i)
		w.write(file, rand.New(rand.NewPCG(1, uint64(i))))
		p := measure.Start(-1, "node", file)
		defer p.Stop()
		p.Await("ready")
		services, command = append(services, p), append(command, "--pid", strconv.Itoa(p.Process.Pid))
	}
	watcher := measure.Start(-1, command...)
	time.Sleep(time.Second)
	for _, p := range services {
		measure.Must(fmt.Fprintln(p.Input))
	}
	time.Sleep(span - time.Second)
	r.cpuPercent = 100 * measure.CPUTime(watcher.Process.Pid).Seconds() / span.Seconds()
	_, peak, _ := strings.Cut(string(measure.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", watcher.Process.Pid)))), "VmHWM:")
	r.peakMB = measure.Must(strconv.ParseFloat(strings.Fields(peak)[0], 64)) * 1024 / 1e6
	watcher.Stop()

	var stalls, mapped float64
	for line := range bytes.Lines(measure.Must(os.ReadFile(dir + "/report"))) {
		var e instrument.Event
		if json.Unmarshal(line, &e) != nil || e.Type != instrument.Stall || e.State != instrument.Ended {
			continue
		}
		stalls++
		// Services that share too few cores are preempted, and then have a stack but no culprit.
		if slices.ContainsFunc(e.Stack, func(f instrument.Frame) bool { return f.String() == "hold at service.ts:41" }) {
			mapped++
		}
	}
	r.mappedPercent = 100 * mapped / stalls
	return r
}
