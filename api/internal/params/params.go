// Package params reads the parameters that the API's routes share. Routes embed its types, which
// huma can fill only if they are exported.
package params

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

// Range is the parameters that choose a span of time.
type Range struct {
	From string `query:"from" doc:"An RFC 3339 time, or an age such as 90s, 15m, 6h or 7d."`
	To   string `query:"to" doc:"Like from. The default is now."`
}

// Bounds returns the range's ends. One that is left out lies beyond all that can be stored.
func (r *Range) Bounds() (from, to time.Time, err error) {
	now := time.Now()
	if from, err = parseTime("from", r.From, now, time.Unix(0, 0)); err != nil {
		return from, to, err
	}
	to, err = parseTime("to", r.To, now, now.AddDate(100, 0, 0))
	if err == nil && !from.Before(to) {
		err = Bad("from", r.From, "must be before to")
	}
	return from, to, err
}

func parseTime(name, text string, now, unset time.Time) (time.Time, error) {
	if text == "" {
		return unset, nil
	}
	if text == "now" {
		return now, nil
	}
	// The plus of a time zone reads as a space unless it was escaped.
	if t, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "+", 1)); err == nil {
		return t, nil
	}
	if age, err := timeline.ParseAge(strings.TrimPrefix(text, "-")); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	return unset, Bad(name, text, "expected an RFC 3339 time, or an age such as 15m, 6h or 7d")
}

// Bad returns the error that names a bad parameter.
func Bad(name, value, message string) huma.StatusError {
	return huma.Error400BadRequest("validation failed", &huma.ErrorDetail{Location: "query." + name, Value: value, Message: message})
}

// Check refuses what huma would pass over, and so answer another question than was asked:
// a parameter that cannot be decoded, and one that is given twice.
func Check(query string) huma.StatusError {
	seen := map[string]bool{}
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		if _, err := url.ParseQuery(pair); err != nil {
			return Bad(name, value, "is not URL-encoded; write % as %25 and ; as %3B")
		}
		if seen[name] && name != "" {
			return Bad(name, value, "may be given only once")
		}
		seen[name] = true
	}
	return nil
}

// Page is the parameters that choose a part of a ranked list.
type Page struct {
	Limit  int `query:"limit" default:"200" minimum:"1" maximum:"2000"`
	Cursor int `query:"cursor" minimum:"0" maximum:"100000" doc:"The next of the page before."`
}

// Needs returns how many of the list's first items it takes to fill the page and know of a next.
func (p *Page) Needs() int { return p.Cursor + p.Limit + 1 }

// Cut returns a page of items, never nil, and the cursor of the next page if there is one.
func Cut[T any](items []T, p Page) (page []T, next string) {
	end := p.Cursor + p.Limit
	if end < len(items) {
		next = strconv.Itoa(end)
	}
	return append([]T{}, items[min(p.Cursor, len(items)):min(end, len(items))]...), next
}

// ByID is the parameter that names one loop or event.
type ByID struct {
	ID string `path:"id" maxLength:"128"`
}

// Match is the parameters that choose events.
type Match struct {
	Range
	Loop        string    `query:"loop"`
	Service     string    `query:"service"`
	Fingerprint string    `query:"fingerprint"`
	Type        eventType `query:"type"`
	Cause       string    `query:"cause" enum:"cpu,gc,io,lock,sleep,child,paging,throttled,preempted,stopped,unknown"`
}

// Filter returns the filter that the parameters describe.
func (m *Match) Filter() (timeline.Filter, error) {
	from, to, err := m.Bounds()
	return timeline.Filter{From: from, To: to, Loop: m.Loop, Service: m.Service, Fingerprint: m.Fingerprint, Type: string(m.Type), Cause: m.Cause}, err
}

// eventType admits the types in [instrument.Kinds].
type eventType string

// TransformSchema implements [huma.SchemaTransformer].
func (eventType) TransformSchema(_ huma.Registry, schema *huma.Schema) *huma.Schema {
	for _, kind := range instrument.Kinds {
		schema.Enum = append(schema.Enum, string(kind.Type))
	}
	return schema
}
