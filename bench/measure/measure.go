// Package measure runs contenders in turn and compares them round by round, so that a machine
// whose speed drifts still gives a fair ratio.
package measure

import (
	"fmt"
	"math"
	"slices"
)

// Interleave runs every contender once in each round, rotating who goes first. It returns
// one series of results for each contender.
func Interleave(rounds int, contenders ...func() float64) [][]float64 {
	series := make([][]float64, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			series[i] = append(series[i], contenders[i]())
		}
	}
	return series
}

// Estimate is a median with its 95% confidence interval.
type Estimate struct{ Median, Low, High float64 }

func (e Estimate) String() string {
	return fmt.Sprintf("%.4g (%.4g to %.4g)", e.Median, e.Low, e.High)
}

// Median estimates the median of a series from its order statistics, which assumes nothing
// about its distribution. With fewer than nine values the interval is their whole range.
func Median(series []float64) Estimate {
	sorted := slices.Sorted(slices.Values(series))
	n := len(sorted)
	low := max(int(math.Round(float64(n)/2-0.98*math.Sqrt(float64(n))))-1, 0)
	return Estimate{(sorted[(n-1)/2] + sorted[n/2]) / 2, sorted[low], sorted[n-1-low]}
}

// Paired combines two series round by round.
func Paired(a, b []float64, combine func(a, b float64) float64) []float64 {
	series := make([]float64, len(a))
	for i := range series {
		series[i] = combine(a[i], b[i])
	}
	return series
}

// Ratio estimates a over b from the rounds' ratios.
func Ratio(a, b []float64) Estimate {
	return Median(Paired(a, b, func(a, b float64) float64 { return a / b }))
}

// Minus returns a less b, round by round.
func Minus(a, b []float64) []float64 {
	return Paired(a, b, func(a, b float64) float64 { return a - b })
}

// AtMost prints an estimate beside a target that it must not exceed.
func AtMost(what string, e Estimate, target float64) {
	report(what, e, "≤", target, e.Median <= target)
}

// AtLeast prints an estimate beside a target that it must reach.
func AtLeast(what string, e Estimate, target float64) {
	report(what, e, "≥", target, e.Median >= target)
}

// Show prints an estimate that has no target.
func Show(what string, e Estimate) { fmt.Printf("%-64s %s\n", what, e) }

func report(what string, e Estimate, relation string, target float64, met bool) {
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	fmt.Printf("%-64s %-30s target %s %.4g: %s\n", what, e, relation, target, verdict)
}
