// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Recording into a histogram whose buckets the agent supplies.
#pragma once
#include "state.h"

#define BOUNDS 512

// Each bucket's upper bound, padded with the largest signed value.
const volatile s64 bucket_bounds[BOUNDS];

// Only a histogram that several threads record into needs to pay for atomic additions.
INLINE void record_as(struct histogram *histogram, s64 ns, bool shared)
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
	if (bucket >= BUCKETS)
		return;
	if (shared) {
		__sync_fetch_and_add(&histogram->counts[bucket], 1);
		__sync_fetch_and_add(&histogram->sum, ns);
	} else {
		histogram->counts[bucket]++;
		histogram->sum += ns;
	}
	if (ns > histogram->max)
		histogram->max = ns;
}

#define record(histogram, ns) record_as(histogram, ns, false)
#define record_shared(histogram, ns) record_as(histogram, ns, true)
