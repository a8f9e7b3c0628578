package report

import (
	"encoding/json"
	"io"

	"github.com/loopscope/loopscope/instrument"
)

// JSON writes every event, and a "loop" line for each loop that ends. If anything was dropped, a
// last line of type "drops" counts it.
func JSON(source instrument.Source, out io.Writer) *Writer {
	l := &lines{out: out}
	return start(source, func(notice instrument.Notice) error {
		if notice.Event != nil {
			return l.write(notice.Event)
		}
		return l.write(notice.Ended.Summary())
	}, func() error {
		drops := dropped(source)
		if l.failed > 0 {
			drops["report_lines"] = l.failed
		}
		if len(drops) == 0 {
			return nil
		}
		return l.write(map[string]any{"type": "drops", "drops": drops})
	})
}

// lines writes one object a line.
type lines struct {
	out    io.Writer
	failed uint64
	// torn says that the last write stopped in mid-line, which must not spoil the next.
	torn bool
}

func (l *lines) write(object any) error {
	line, err := json.Marshal(object)
	if err == nil {
		if l.torn {
			line = append([]byte{'\n'}, line...)
		}
		var n int
		n, err = l.out.Write(append(line, '\n'))
		l.torn = err != nil && (l.torn || n > 0)
	}
	if err != nil {
		l.failed++
	}
	return err
}
