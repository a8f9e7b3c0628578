package agent

import (
	"crypto/sha256"
	"fmt"
	"os"
	"sync"

	"github.com/loopscope/loopscope/instrument"
)

// boot tells this boot of the host from all others.
var boot = sync.OnceValue(func() string {
	if id, err := os.ReadFile("/proc/sys/kernel/random/boot_id"); err == nil {
		return string(id)
	}
	return instrument.NewID()
})

// loopID returns the id of a thread's next loop. An agent that is restarted gives a thread's
// first loop the same id again, so the loop keeps its history. It needs the agent's lock.
func (p *process) loopID(tid int) string {
	if p.loopsSeen == nil {
		p.loopsSeen = map[int]int{}
	}
	p.loopsSeen[tid]++
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, boot(), p.program, tid, p.loopsSeen[tid])))
}
