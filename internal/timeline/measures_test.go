package timeline

import (
	"maps"
	"math"
	"testing"
)

func unpack(packed Packed) measures {
	p := measures{}
	p.merge(packed.all())
	return p
}

func FuzzPacked(f *testing.F) {
	f.Add([]byte(measures{{timeMS, "busy"}: 3, {lagMS, "max"}: 0}.pack()), []byte(measures{{lagMS, "max"}: 7.5}.pack()))
	f.Add([]byte{0, 200, 'a'}, []byte{99, 0, 0, 0, 0xc0, 0x7f})
	f.Fuzz(func(t *testing.T, a, b []byte) {
		for m, value := range unpack(MergePacked(a, b)) {
			if math.IsNaN(value) || value < 0 {
				t.Fatalf("%v is %v", m, value)
			}
			if peak := max(unpack(a)[m], unpack(b)[m]); families[m.family].peak && value != peak {
				t.Fatalf("the peak %v of %v became %v", peak, m, value)
			}
		}
		if once := unpack(unpack(a).pack()); !maps.Equal(once, unpack(once.pack())) {
			t.Fatal("packing is not stable")
		}
	})
}
