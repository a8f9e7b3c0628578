package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

var (
	gateRounds = flag.Int("gate-rounds", 1, "how many times each suite is run under --fail-on-stall")
	gateHogs   = flag.Int("gate-hogs", 0, "how many busy processes run beside the suites")
)

// enterSuites changes to a copy of testdata/suites that has the runners installed.
func enterSuites(t *testing.T) {
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS("testdata/suites")); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(rig.Tool(t, "runners/node_modules"), filepath.Join(folder, "node_modules")); err != nil {
		t.Fatal(err)
	}
	t.Chdir(folder)
}

// gated runs a command under --fail-on-stall, and returns its exit status and its last line.
func gated(t *testing.T, node string, blockMS int, command ...string) (l *rig.Loopscope, status int, last string) {
	environment := []string{"PATH=" + rig.Tool(t, node+"/bin") + ":" + os.Getenv("PATH"), "BLOCK_MS=" + strconv.Itoa(blockMS), "npm_config_update_notifier=false"}
	l = rig.StartLoopscope(t, environment, "run", slices.Concat([]string{"--fail-on-stall", "--"}, command)...)
	status = l.Wait()
	text := strings.TrimSpace(l.Output())
	return l, status, text[strings.LastIndexByte(text, '\n')+1:]
}

// plantedLine returns the line of a file that is marked as the culprit, as "prices.js:7".
func plantedLine(t *testing.T, file string) string {
	number, _, _ := strings.Cut(rig.Output(t, "grep", "-n", " culprit$", file), ":")
	return file + ":" + number
}

func TestGatePassesHealthySuitesAndFailsPlantedBlocks(t *testing.T) {
	enterSuites(t)
	for range *gateHogs {
		rig.Start(t, rig.Command("sh", "-c", "while :; do :; done"))
	}
	for _, suite := range []struct {
		name, file string
		command    []string
	}{
		{"jest", "prices.js", []string{"npm", "test"}},
		{"vitest", "prices.js", []string{"node_modules/.bin/vitest", "run", "--no-cache", "vitest.test.mjs"}},
		{"node", "prices.js", []string{"node", "--test", "node.test.mjs"}},
		{"pytest", "test_prices.py", []string{rig.Tool(t, "pytest/bin/pytest"), "test_prices.py"}},
	} {
		for range *gateRounds {
			t.Run(suite.name+"/healthy", func(t *testing.T) {
				if _, status, last := gated(t, "node24", 0, suite.command...); status != 0 || !strings.Contains(last, "--fail-on-stall passed") {
					t.Errorf("exit status %d: %s", status, last)
				}
			})
			t.Run(suite.name+"/planted", func(t *testing.T) {
				if _, status, last := gated(t, "node24", 300, suite.command...); status != 3 || !strings.HasSuffix(last, plantedLine(t, suite.file)) {
					t.Errorf("exit status %d: %s", status, last)
				}
			})
		}
	}
}

func TestLoadingIsReportedAndExcused(t *testing.T) {
	enterSuites(t)
	for _, version := range []int{20, 22, 24, 26} {
		for _, script := range []string{"loads.js", "loads.mjs"} {
			t.Run(fmt.Sprint(version, "/", script), func(t *testing.T) {
				l, status, last := gated(t, fmt.Sprint("node", version), 0, "node", script)
				if status != 0 || !strings.Contains(last, " excused (") {
					t.Errorf("exit status %d: %s", status, last)
				}
				if !slices.ContainsFunc(l.Report().Latest(instrument.Stall), func(e instrument.Event) bool { return e.Doing == instrument.LoadingModules }) {
					t.Error("no stall is put down to loading")
				}
			})
		}
	}
}

func TestGateFindsABlockInsideALongerLoad(t *testing.T) {
	enterSuites(t)
	l, status, last := gated(t, "node24", 300, "node", "loads.js", "1200")
	line := plantedLine(t, "prices.js")
	if status != 3 || !strings.HasSuffix(last, line) {
		t.Errorf("exit status %d: %s", status, last)
	}
	stalls := l.Report().Latest(instrument.Stall)
	if len(stalls) != 1 || stalls[0].Doing != instrument.LoadingModules || !strings.HasSuffix(stalls[0].Summary, line) {
		t.Errorf("want one stall, of loading, that also names %s", line)
	}
}

func TestQuietPrintsOnlyTheRanking(t *testing.T) {
	l, p := runPuppet(t, "--quiet")
	for _, command := range []string{"read 400", "sleep 250", "sleep 250"} {
		p.do(command)
	}
	end(t, l)
	lines := strings.Split(l.Output(), "loopscope: ")[1:]
	if len(lines) != 3 || !strings.Contains(lines[1], " 2×") || !strings.Contains(lines[1], "sleeping") || !strings.Contains(lines[2], "blocked in read") {
		t.Errorf("want a heading, two sleeps and a read: %q", lines)
	}
}
