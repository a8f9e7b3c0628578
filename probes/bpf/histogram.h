// Recording into a histogram whose buckets the agent supplies.
#pragma once
#include "state.h"

#define BOUNDS 512

// Each bucket's upper bound, padded with the largest signed value.
const volatile s64 bucket_bounds[BOUNDS];

INLINE void record(struct histogram *histogram, s64 ns)
{
	if (ns < 0)
		ns = 0;
	u64 bucket = 0;
	if (ns > bucket_bounds[0]) {
		// A binary search without branches: the verifier has one path to follow, and the
		// processor none to mispredict.
		UNROLL
		for (u64 step = BOUNDS / 2; step; step /= 2) {
			s64 room = bucket_bounds[(bucket + step - 1) % BOUNDS] - ns;
			opaque(room);
			room >>= 63;
			opaque(room);
			bucket += step & room;
			opaque(bucket);
		}
	}
	if (bucket < BUCKETS)
		histogram->counts[bucket]++;
	histogram->sum += ns;
	if (ns > histogram->max)
		histogram->max = ns;
}
