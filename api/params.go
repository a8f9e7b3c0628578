package api

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
)

// Range is the parameters that choose a span of time.
type Range struct {
	From string `query:"from" doc:"An RFC 3339 time, or an age such as 90s, 15m, 6h or 7d."`
	To   string `query:"to" doc:"Like from. The default is now."`
}

// bounds returns the range's ends. One that is left out lies beyond all that can be stored.
func (r *Range) bounds() (from, to time.Time, err error) {
	now := time.Now()
	if from, err = parseTime("from", r.From, now, time.Unix(0, 0)); err != nil {
		return from, to, err
	}
	if to, err = parseTime("to", r.To, now, now.AddDate(100, 0, 0)); err == nil && !from.Before(to) {
		err = badParameter("from", r.From, "must be before to")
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
	if age, err := ParseAge(strings.TrimPrefix(text, "-")); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	return unset, badParameter(name, text, "expected an RFC 3339 time, or an age such as 15m, 6h or 7d")
}

// ParseAge is [time.ParseDuration] that also takes a whole number of days, such as "7d".
func ParseAge(text string) (time.Duration, error) {
	if number, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return time.Duration(days) * 24 * time.Hour, nil
		}
	}
	return time.ParseDuration(text)
}

func badParameter(name, value, message string) huma.StatusError {
	return huma.Error400BadRequest("validation failed", &huma.ErrorDetail{Location: "query." + name, Value: value, Message: message})
}

// checkQuery refuses what huma would pass over, and so answer another question than was asked:
// a parameter that cannot be decoded, and one that is given twice.
func checkQuery(query string) huma.StatusError {
	seen := map[string]bool{}
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		if _, err := url.ParseQuery(pair); err != nil {
			return badParameter(name, value, "is not URL-encoded; write % as %25 and ; as %3B")
		}
		if seen[name] && name != "" {
			return badParameter(name, value, "may be given only once")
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

// needs returns how many of the list's first items it takes to fill the page and know of a next.
func (p *Page) needs() int { return p.Cursor + p.Limit + 1 }

// cut returns a page of items, never nil, and the cursor of the next page if there is one.
func cut[T any](items []T, p Page) (page []T, next string) {
	end := p.Cursor + p.Limit
	if end < len(items) {
		next = strconv.Itoa(end)
	}
	return append([]T{}, items[min(p.Cursor, len(items)):min(end, len(items))]...), next
}

func unavailable(err error) error {
	return huma.Error503ServiceUnavailable("read history: " + err.Error())
}
