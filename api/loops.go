package api

import (
	"context"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/loopscope/loopscope/instrument"
)

// Loop is a loop's totals since measuring began, and how it is doing now.
type Loop struct {
	instrument.Summary
	Pulse
}

func (l listed) loop() Loop {
	loop := Loop{l.Summary(), l.Pulse}
	loop.Liveness = l.Now.Liveness
	return loop
}

// LoopList is a page of loops.
type LoopList struct {
	Loops []Loop `json:"loops"`
	Next  string `json:"next,omitempty" doc:"The cursor of the next page, if there is one."`
}

func (s *Server) listLoops(ctx context.Context, in *struct {
	Service  string `query:"service"`
	Runtime  string `query:"runtime"`
	Liveness string `query:"liveness" enum:"idle,running,saturated,spinning,stalled,exited"`
	PID      int    `query:"pid" minimum:"0"`
	Past     bool   `query:"past" doc:"List the loops that are no longer watched, from the history. It goes with service, from and to."`
	Range
	Page
}) (*reply[LoopList], error) {
	from, to, err := in.bounds()
	if err != nil {
		return nil, err
	}
	switch {
	case in.Past && (in.Runtime != "" || in.Liveness != "" || in.PID != 0):
		return nil, badParameter("past", "true", "cannot be combined with runtime, liveness or pid")
	case !in.Past && in.From != "":
		return nil, badParameter("from", in.From, "needs past=true")
	case !in.Past && in.To != "":
		return nil, badParameter("to", in.To, "needs past=true")
	}
	watched := s.monitor.list()
	if in.Past {
		return s.pastLoops(ctx, Filter{From: from, To: to, Service: in.Service}, in.Page, len(watched))
	}
	page, next := cut(slices.DeleteFunc(watched, func(l listed) bool {
		return !is(in.Service, l.Service) || !is(in.Runtime, l.Runtime) || !is(in.Liveness, string(l.Now.Liveness)) ||
			in.PID != 0 && in.PID != l.PID
	}), in.Page)
	loops := make([]Loop, len(page))
	for i, l := range page {
		loops[i] = l.loop()
	}
	return answer(LoopList{loops, next})
}

func (s *Server) pastLoops(ctx context.Context, filter Filter, p Page, watched int) (*reply[LoopList], error) {
	summaries, err := s.archive.history.Loops(ctx, filter, p.needs()+watched)
	if s.archive.read(ctx, err) != nil {
		return nil, unavailable(err)
	}
	var loops []Loop
	for _, summary := range summaries {
		if _, live := s.monitor.find(summary.Loop); !live {
			loops = append(loops, Loop{Summary: summary})
		}
	}
	loops, next := cut(loops, p)
	return answer(LoopList{loops, next})
}

// ByID is the parameter that names one loop or event.
type ByID struct {
	ID string `path:"id" maxLength:"128"`
}

func (s *Server) getLoop(ctx context.Context, in *ByID) (*reply[Loop], error) {
	if l, ok := s.monitor.find(in.ID); ok {
		return answer(l.loop())
	}
	summary, err := s.archive.history.Loop(ctx, in.ID)
	if s.archive.read(ctx, err) != nil {
		return nil, unavailable(err)
	}
	if summary == nil {
		return nil, huma.Error404NotFound("no such loop; it may be older than the history")
	}
	return answer(Loop{Summary: *summary})
}
