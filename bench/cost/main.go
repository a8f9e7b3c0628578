// Command cost measures what the agent costs the loops that it watches, the rest of the host,
// and itself. It needs root and two cores, and watches only programs of its own.
//
//	go run ./cost [-rounds N] [spin|host|servers|pool|agent|verdict]...
package main

import (
	"flag"
	"log"
	"os"
	"path/filepath"

	"github.com/loopscope/loopscope/bench/measure"
)

// The programs under test have one core. The benchmark, its load and the agent have the other.
const (
	ownCore  = 0
	testCore = 1
)

var rounds = flag.Int("rounds", 15, "rounds for each figure")

type bench struct{ loopscope, scratch string }

func main() {
	flag.Parse()
	b := bench{measure.Loopscope(), measure.Must(os.MkdirTemp("", "loopscope-cost"))}
	defer os.RemoveAll(b.scratch) //nolint:errcheck // temporary

	parts := map[string]func(){"spin": b.spin, "host": b.host, "servers": b.servers, "pool": b.pool, "agent": b.agent, "verdict": b.verdict}
	chosen := flag.Args()
	if len(chosen) == 0 {
		chosen = []string{"verdict", "agent", "spin", "host", "servers", "pool"}
	}
	for _, name := range chosen {
		if parts[name] == nil {
			log.Fatalf("no part is named %q", name)
		}
		parts[name]()
	}
}

func testdata(name string) string { return filepath.Join(measure.Root(), "bench/cost/testdata", name) }

// libuvPrefix holds a libuv with its symbols, from scripts/setup.
func libuvPrefix() string {
	return filepath.Join(measure.Must(os.UserCacheDir()), "loopscope/tools/libuv")
}

func (b bench) compile(name string) string {
	program, prefix := filepath.Join(b.scratch, name), libuvPrefix()
	measure.Build("gcc", "-O2", "-o", program, testdata(name+".c"), "-I"+prefix+"/include", "-L"+prefix+"/lib", "-Wl,-rpath,"+prefix+"/lib", "-luv")
	return program
}
