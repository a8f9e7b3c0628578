package stacks

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// Each program stalls in three nameless functions, which begin on its lines 2, 3 and 3.
const (
	namelessJavaScript = `const cell = new Int32Array(new SharedArrayBuffer(4));
setTimeout(() =>
  Atomics.wait(cell, 0, 0, 150), 50); setTimeout(() => Atomics.wait(cell, 0, 0, 151), 400); globalThis.setTimeout(() => Atomics.wait(cell, 0, 0, 151), 750);`
	namelessPython = `import asyncio, time; loop = asyncio.new_event_loop()
loop.call_later(0.05, lambda: time.sleep(0.15))
loop.call_later(0.40, lambda: time.sleep(0.16)); loop.call_later(0.75, lambda: time.sleep(0.16))
loop.run_until_complete(asyncio.sleep(1))`
)

func TestNamelessFunctionsAreToldApartWhenTheyMove(t *testing.T) {
	programs := map[string]string{rig.Python: namelessPython}
	for _, version := range []string{"3.12", "3.13", "3.14"} {
		programs[rig.Tool(t, "python"+version+"/bin/python")] = namelessPython
	}
	for _, version := range []string{"20", "26"} {
		programs[rig.Tool(t, "node"+version+"/bin/node")] = namelessJavaScript
	}
	for tool, text := range programs {
		t.Run(filepath.Base(filepath.Dir(filepath.Dir(tool))), func(t *testing.T) {
			t.Parallel()
			file := t.TempDir() + "/program"
			// startLines runs the program with lines added above, and returns where each problem would begin without them.
			startLines := func(added int) map[string]int {
				l := rig.StartLoopscope(t, nil, "run", "--", tool, writeFile(t, file, strings.Repeat("\n", added)+text))
				l.Wait()
				found := map[string]int{}
				for _, e := range l.Report().Latest(instrument.Stall) {
					if f := e.Culprit(); f != nil && f.CodeID != "" {
						found[e.Fingerprint] = f.StartLine - added
					}
				}
				return found
			}
			before, after := startLines(0), startLines(5)
			perLine := map[int]int{}
			for _, line := range before {
				perLine[line]++
			}
			if !maps.Equal(perLine, map[int]int{2: 1, 3: 2}) || !maps.Equal(before, after) {
				t.Errorf("the problems begin at %v, and after the move at %v", before, after)
			}
		})
	}
}
