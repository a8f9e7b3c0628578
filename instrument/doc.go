// Package instrument is the model of an event loop that the rest of loopscope shares.
//
// Two sources fill it: the embedded loop, from inside, and the eBPF agent, from outside.
// Each is a [Source] of cumulative [Snapshot] values and of [Event] reports. The histogram
// buckets, the rules for liveness ([Judge]) and the verdict sentence ([Event.Verdict]) are
// written here once and serve both.
//
// What a source did not measure is absent: a nil pointer or map, an empty string, [NoPhase].
package instrument
