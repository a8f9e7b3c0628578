package unwind

// NewWithoutIterator returns an unwinder that sees blocked threads as on a kernel before 6.1.
func NewWithoutIterator(interpreters ...Interpreter) *Unwinder {
	u := &Unwinder{interpreters: interpreters}
	_ = u.kernel.Close() // it has loaded nothing
	return u
}
