package instrument

// EventType names a kind of fault.
type EventType string

// The types of event. Each has a row in [Kinds].
const (
	Stall       EventType = "stall"
	Spin        EventType = "spin"
	PoolStarved EventType = "pool_starved"
)

// Kind is what holds for every event of one type. Readers of events go by it, and name a type
// only to show what that type alone has.
type Kind struct {
	Type EventType
	// Label and Plural name the kind for a person.
	Label, Plural string
	// HasCause says that its events have a [Cause].
	HasCause bool
	// Overlaps says that an event may begin before the loop's last one of this kind ended.
	Overlaps bool
	// OfProcess says that the fault is its process's, and so may outlast the loop that reported it.
	OfProcess bool
	// Lasts reports whether a snapshot shows a loop to have the fault still, so that an open event
	// is known to have lasted until then.
	Lasts func(*Snapshot) bool
	// unmeasured, if set, reports whether a snapshot lacks what Lasts goes by.
	unmeasured func(*Snapshot) bool

	sentence, advice func(*Event) string
}

// Kinds has a row for each type of event. It must not be changed.
var Kinds = []Kind{
	{
		Type: Stall, Label: "Stall", Plural: "Stalls", HasCause: true, sentence: stallSentence, advice: stallAdvice,
		Lasts: func(s *Snapshot) bool { return s.Liveness == LiveStalled },
	},
	{
		Type: Spin, Label: "Spin", Plural: "Spins", sentence: spinSentence, advice: spinAdvice,
		Lasts: func(s *Snapshot) bool { return s.Liveness == LiveSpinning },
	},
	{
		Type: PoolStarved, Label: "Pool starved", Plural: "Starved pools", Overlaps: true, OfProcess: true,
		sentence: starvationSentence, advice: starvationAdvice,
		Lasts:      func(s *Snapshot) bool { return s.Pool != nil && s.Pool.Queued > 0 },
		unmeasured: func(s *Snapshot) bool { return s.Pool == nil || !s.Pool.DepthKnown },
	},
}

// Kind returns the type's row. An unknown type gets that of a stall, whose Type then differs from t.
func (t EventType) Kind() *Kind {
	for i := range Kinds {
		if Kinds[i].Type == t {
			return &Kinds[i]
		}
	}
	return &Kinds[0]
}

// Over reports whether a snapshot shows a loop to be rid of the fault. One that cannot tell does not.
func (k *Kind) Over(s *Snapshot) bool {
	if k.unmeasured != nil && k.unmeasured(s) {
		return false
	}
	return !k.Lasts(s)
}
