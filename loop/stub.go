package loop

type spare struct{}

func (spare) close() error { return nil }

type drain struct{}
