package sampler

import "github.com/loopscope/loopscope/internal/budget"

// glanceDebt leaves most of the budget to the stretches that are known to be long.
const glanceDebt = furtherDebt / 2

// Glance takes one sample of a thread that is not known to be in trouble, if the budget has room
// to spare or the sampling is steady. It calls taken as soon as the stack is. The sample is the
// zero value if there is none.
func (s *Service) Glance(thread Thread, steady bool, taken func()) (o Observation) {
	if !steady && s.budget.Owed() >= glanceDebt {
		s.refused.Add(1)
		return o
	}
	cost := budget.CPU(func() {
		o, _ = thread.Observe(func() bool {
			taken()
			return true
		})
	})
	s.budget.Spend(cpuShare * min(max(cost, leastCharge), mostCharge))
	return o
}
