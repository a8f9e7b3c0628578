package api

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/loopscope/loopscope/api/internal/params"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/render"
	"github.com/loopscope/loopscope/internal/timeline"
)

// eventList is a page of events, without their samples and flight records.
type eventList struct {
	Events []*instrument.Event `json:"events"`
	Next   string              `json:"next,omitempty" doc:"The cursor of the next page, if there is one."`
	Note   string              `json:"note,omitempty" doc:"Set if the history could not be read, so that the list has only what is in memory."`
}

func (s *Server) listEvents(ctx context.Context, in *struct {
	params.Match
	Limit  int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
	Cursor string `query:"cursor" doc:"The next of the page before."`
}) (*reply[eventList], error) {
	filter, err := in.Filter()
	if err != nil {
		return nil, err
	}
	var after timeline.Cursor
	if in.Cursor != "" {
		start, id, ok := strings.Cut(in.Cursor, "_")
		after.StartMicro, err = strconv.ParseInt(start, 10, 64)
		if err != nil || !ok {
			return nil, params.Bad("cursor", in.Cursor, "expected the next of an earlier page")
		}
		after.ID = id
	}
	events, err := s.timeline.Events(ctx, filter, after, in.Limit+1)
	list := eventList{Note: noteOn(err)}
	list.Events, list.Next = params.Cut(events, params.Page{Limit: in.Limit})
	if list.Next != "" {
		last := timeline.CursorAt(list.Events[in.Limit-1])
		list.Next = fmt.Sprintf("%d_%s", last.StartMicro, last.ID)
	}
	return answer(list)
}

func noteOn(err error) string {
	if err == nil {
		return ""
	}
	return "read history: " + err.Error()
}

// problemList is a page of problems.
type problemList struct {
	Problems []*timeline.Problem `json:"problems"`
	Next     string              `json:"next,omitempty" doc:"The cursor of the next page, if there is one."`
	Note     string              `json:"note,omitempty" doc:"Set if the history could not be read, so that the list has only what is in memory."`
}

func (s *Server) listProblems(ctx context.Context, in *struct {
	params.Match
	params.Page
}) (*reply[problemList], error) {
	filter, err := in.Filter()
	if err != nil {
		return nil, err
	}
	problems, err := s.timeline.Problems(ctx, filter, in.Needs())
	problems, next := params.Cut(problems, in.Page)
	return answer(problemList{problems, next, noteOn(err)})
}

// explained is an event whole, and what to do about it.
type explained struct {
	instrument.Event
	Culprit *instrument.Frame `json:"culprit,omitempty" doc:"The innermost frame of the user's own code, if the code is to blame."`
	Advice  string            `json:"advice"`
}

// findEvent returns a copy of an event that has advice: its source's, or else the general one.
func (s *Server) findEvent(ctx context.Context, id string) (*instrument.Event, error) {
	stored, err := s.timeline.Event(ctx, id)
	if err != nil || stored == nil {
		return nil, missing("event", err)
	}
	e := *stored
	e.Advice = cmp.Or(e.Advice, e.GeneralAdvice())
	return &e, nil
}

func (s *Server) getEvent(ctx context.Context, in *params.ByID) (*reply[explained], error) {
	e, err := s.findEvent(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	return answer(explained{*e, e.Culprit(), e.Advice})
}

// file is a response that is not JSON.
type file struct {
	ContentType string `header:"Content-Type"`
	Body        []byte
}

func (s *Server) getText(ctx context.Context, in *params.ByID) (*file, error) {
	e, err := s.findEvent(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	return &file{"text/plain; charset=utf-8", render.Text(e, s.host)}, nil
}

func (s *Server) getProfile(ctx context.Context, in *params.ByID) (*file, error) {
	e, err := s.findEvent(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	if len(e.Samples)+len(e.Stack) == 0 {
		return nil, huma.Error404NotFound("this event has no samples")
	}
	var b bytes.Buffer
	err = render.Profile(e).Write(&b)
	return &file{"application/octet-stream", b.Bytes()}, err
}

// kind is the part of an [instrument.Kind] that it takes to list and label events.
type kind struct {
	Type     instrument.EventType `json:"type"`
	Label    string               `json:"label"`
	Plural   string               `json:"plural"`
	HasCause bool                 `json:"has_cause" doc:"Whether its events say where the time went."`
}

func listKinds(context.Context, *struct{}) (*reply[[]kind], error) {
	var kinds []kind
	for _, k := range instrument.Kinds {
		kinds = append(kinds, kind{k.Type, k.Label, k.Plural, k.HasCause})
	}
	return answer(kinds)
}
