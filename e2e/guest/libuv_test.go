package guest

import (
	"testing"

	"github.com/loopscope/loopscope/internal/rig"
)

// This kernel has no uprobe_multi, and an older verifier.
func TestLibuvIsTimedThroughPerfEvents(t *testing.T) {
	subject := rig.Compile(t, "../libuv/testdata/subject.c", "-luv")
	root := newRoot(t, "testdata/libuv-init", subject, "/usr/bin/gdb")
	rig.Output(t, "install", subject, root+"/bin")
	// gdb does not start without this much of its Python.
	rig.Output(t, "sh", "-c", `cp -r --parents -t "$0" /usr/lib/python3.*/encodings`, root)
	expect(t, boot(t, root), `"closing":{"count":8,`, `"peak_queued":10`, `"hold_thread":17`, "the program outlived its debugger")
}
