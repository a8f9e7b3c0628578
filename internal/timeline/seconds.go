package timeline

import (
	"encoding/binary"
	"math"
	"slices"
	"time"
)

// seconds holds a loop's last liveSeconds readings. A host may have thousands of these, so a
// measure takes two or three bytes, and a time is kept to the microsecond.
type seconds struct {
	// known lists each measure that the loop has had.
	known []measure
	// sizes has the length of each record in data, oldest first.
	sizes []uint32
	// A record is its Unix time, and then each measure's index and value, all as varints.
	data []byte
}

func (s *seconds) add(p measures, at time.Time) {
	if len(s.sizes) == liveSeconds {
		s.data = slices.Delete(s.data, 0, int(s.sizes[0]))
	}
	begin := len(s.data)
	s.data = binary.AppendUvarint(s.data, uint64(at.Unix()))
	for m, value := range p {
		i := slices.Index(s.known, m)
		if i < 0 {
			i, s.known = len(s.known), append(s.known, m)
		}
		s.data = binary.AppendUvarint(binary.AppendUvarint(s.data, uint64(i)), toFixed(value))
	}
	s.sizes = push(s.sizes, uint32(len(s.data)-begin))
}

// bins returns a bin for each second, oldest first.
func (s *seconds) bins(loop string) []Bin {
	bins, p, rest := make([]Bin, len(s.sizes)), measures{}, s.data
	next := func() uint64 {
		number, size := binary.Uvarint(rest)
		rest = rest[size:]
		return number
	}
	for i, size := range s.sizes {
		clear(p)
		after := len(rest) - int(size)
		at := time.Unix(int64(next()), 0)
		for len(rest) > after {
			m := s.known[next()]
			p[m] = fromFixed(next())
		}
		bins[i] = p.bin(loop, readEvery, at)
	}
	return bins
}

// toFixed gives a whole number as it is and any other in thousandths, never as zero. The lowest
// bit says which.
func toFixed(value float64) uint64 {
	if value == math.Trunc(value) {
		return uint64(value) << 1
	}
	return uint64(max(math.Round(value*1e3), 1))<<1 | 1
}

func fromFixed(fixed uint64) float64 {
	if fixed&1 == 0 {
		return float64(fixed >> 1)
	}
	return float64(fixed>>1) / 1e3
}
