//go:build !linux

package loop

import "errors"

type notifier struct{}

func (l *Loop) addFileWatch(*FileWatch) error { return errors.ErrUnsupported }
func (l *Loop) removeFileWatch(*FileWatch)    {}
