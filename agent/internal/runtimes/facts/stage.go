package facts

// Stage says what part of a program's life a stack belongs to.
type Stage struct {
	// TopLevel says that the thread runs a module's top-level code, or loads one, and that no
	// callback of the program's asked for it.
	TopLevel bool
	// Frameless says that the outermost loop has no frame: it has called back from outside its function.
	Frameless bool
	// InMainRun says that the thread is in the one lasting run of its loop, so that only a callback
	// can poll from deeper in the stack.
	InMainRun bool
	// StandsIn says that a callback runs the loop in its place, by design and for long.
	StandsIn bool
}
