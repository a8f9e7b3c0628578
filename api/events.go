package api

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/loopscope/loopscope/instrument"
)

// Match is the parameters that choose events.
type Match struct {
	Range
	Loop        string `query:"loop"`
	Service     string `query:"service"`
	Fingerprint string `query:"fingerprint"`
	Type        string `query:"type" enum:"stall,spin,pool_starved"`
	Cause       string `query:"cause" enum:"cpu,gc,io,lock,sleep,child,paging,throttled,preempted,stopped,unknown"`
}

func (m *Match) filter() (Filter, error) {
	from, to, err := m.bounds()
	return Filter{from, to, m.Loop, m.Service, m.Fingerprint, m.Type, m.Cause}, err
}

// EventList is a page of events, without their samples and flight records.
type EventList struct {
	Events []*instrument.Event `json:"events"`
	Next   string              `json:"next,omitempty" doc:"The cursor of the next page, if there is one."`
	Note   string              `json:"note,omitempty" doc:"Set if the history could not be read, so that the list has only what is in memory."`
}

func (s *Server) listEvents(ctx context.Context, in *struct {
	Match
	Limit  int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
	Cursor string `query:"cursor" doc:"The next of the page before."`
}) (*reply[EventList], error) {
	filter, err := in.filter()
	if err != nil {
		return nil, err
	}
	var after Cursor
	if in.Cursor != "" {
		start, id, ok := strings.Cut(in.Cursor, "_")
		if after.StartMicro, err = strconv.ParseInt(start, 10, 64); err != nil || !ok {
			return nil, badParameter("cursor", in.Cursor, "expected the next of an earlier page")
		}
		after.ID = id
	}
	events, err := s.archive.events(ctx, filter, after, in.Limit+1)
	list := EventList{Note: noteOn(err)}
	if list.Events, list.Next = cut(events, Page{Limit: in.Limit}); list.Next != "" {
		last := cursorAt(list.Events[in.Limit-1])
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

// ProblemList is a page of problems.
type ProblemList struct {
	Problems []*Problem `json:"problems"`
	Next     string     `json:"next,omitempty" doc:"The cursor of the next page, if there is one."`
	Note     string     `json:"note,omitempty" doc:"Set if the history could not be read, so that the list has only what is in memory."`
}

func (s *Server) listProblems(ctx context.Context, in *struct {
	Match
	Page
}) (*reply[ProblemList], error) {
	filter, err := in.filter()
	if err != nil {
		return nil, err
	}
	problems, err := s.archive.problems(ctx, filter, in.needs())
	problems, next := cut(problems, in.Page)
	return answer(ProblemList{problems, next, noteOn(err)})
}

// Explained is an event whole, and what to do about it.
type Explained struct {
	instrument.Event
	Culprit *instrument.Frame `json:"culprit,omitempty" doc:"The innermost frame of the user's own code, if the code is to blame."`
	Advice  string            `json:"advice"`
}

func (s *Server) findEvent(ctx context.Context, id string) (*instrument.Event, error) {
	e, err := s.archive.event(ctx, id)
	if err != nil {
		return nil, unavailable(err)
	}
	if e == nil {
		return nil, huma.Error404NotFound("no such event; it may be older than the history")
	}
	return e, nil
}

func (s *Server) getEvent(ctx context.Context, in *ByID) (*reply[Explained], error) {
	e, err := s.findEvent(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	return answer(Explained{*e, e.Culprit(), advice(e)})
}
