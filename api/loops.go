package api

import (
	"context"
	"slices"

	"github.com/loopscope/loopscope/api/internal/params"
	"github.com/loopscope/loopscope/internal/timeline"
)

// loopList is a page of loops.
type loopList struct {
	Loops []timeline.Loop `json:"loops"`
	Next  string          `json:"next,omitempty" doc:"The cursor of the next page, if there is one."`
}

func (s *Server) listLoops(ctx context.Context, in *struct {
	Service  string `query:"service"`
	Runtime  string `query:"runtime"`
	Liveness string `query:"liveness" enum:"idle,running,saturated,spinning,stalled,exited"`
	PID      int    `query:"pid" minimum:"0"`
	Past     bool   `query:"past" doc:"List the loops that are no longer watched, from the history. It goes with service, from and to."`
	params.Range
	params.Page
}) (*reply[loopList], error) {
	from, to, err := in.Bounds()
	if err != nil {
		return nil, err
	}
	switch {
	case in.Past && (in.Runtime != "" || in.Liveness != "" || in.PID != 0):
		return nil, params.Bad("past", "true", "cannot be combined with runtime, liveness or pid")
	case !in.Past && in.From != "":
		return nil, params.Bad("from", in.From, "needs past=true")
	case !in.Past && in.To != "":
		return nil, params.Bad("to", in.To, "needs past=true")
	}
	if in.Past {
		past, err := s.timeline.Past(ctx, timeline.Filter{From: from, To: to, Service: in.Service}, in.Needs())
		if err != nil {
			return nil, unavailable(err)
		}
		loops, next := params.Cut(past, in.Page)
		return answer(loopList{loops, next})
	}
	page, next := params.Cut(slices.DeleteFunc(s.timeline.Watched(), func(l timeline.Listed) bool {
		return differs(in.Service, l.Service) || differs(in.Runtime, l.Runtime) ||
			differs(in.Liveness, string(l.Now.Liveness)) || differs(in.PID, l.PID)
	}), in.Page)
	loops := make([]timeline.Loop, len(page))
	for i, l := range page {
		loops[i] = l.AsLoop()
	}
	return answer(loopList{loops, next})
}

// differs reports whether a parameter was given, and is not the value.
func differs[T comparable](parameter, value T) bool {
	var unset T
	return parameter != unset && parameter != value
}

func (s *Server) getLoop(ctx context.Context, in *params.ByID) (*reply[timeline.Loop], error) {
	loop, err := s.timeline.Loop(ctx, in.ID)
	if err != nil || loop == nil {
		return nil, missing("loop", err)
	}
	return answer(*loop)
}

func (s *Server) getSeries(ctx context.Context, in *struct {
	params.ByID
	params.Range
	Points int `query:"points" default:"300" minimum:"2" maximum:"2000" doc:"About the most steps to return."`
}) (*reply[timeline.Series], error) {
	from, to, err := in.Bounds()
	if err != nil {
		return nil, err
	}
	loop, err := s.getLoop(ctx, &in.ByID)
	if err != nil {
		return nil, err
	}
	series, err := s.timeline.Series(ctx, &loop.Body, from, to, in.Points)
	if err != nil {
		return nil, unavailable(err)
	}
	return answer(series)
}
