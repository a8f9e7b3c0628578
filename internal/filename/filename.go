// Package filename makes the name of a source file fit to show. A watched program chooses these
// names, and they may be URLs with secrets in them, or of any length.
package filename

import (
	"regexp"
	"strings"
)

const (
	// MaxShown is the most bytes that [Clean] returns.
	MaxShown = 1024
	// MaxRead is the length of the longest name that is understood. Whoever reads a name need
	// fetch no more than its first MaxRead+1 characters.
	MaxRead = 16 << 10
	// Cut stands for the head of a name that was too long.
	Cut = "…"
)

var (
	// A URL may stand anywhere in a name, and has lost a slash if it was joined to a folder.
	url = regexp.MustCompile(`^//|^[a-zA-Z][a-zA-Z0-9+.-]+:|:/`)
	// The first form of a user has a password with an unescaped "/", "?" or "#". It differs from
	// a host and port in what follows the colon.
	user = regexp.MustCompile(`(^//|://?)(?:[^/?#:@\[]+:\d*[^\d/?#@][^@]*@(?:[^/?#]*@)?|[^/?#]+@)`)
	// A path may hold "?" and "#", as in /src/c#/app.js. There they begin a query or a fragment
	// only after an extension, or before a key and its value.
	pathSuffix = regexp.MustCompile(`(\.\w+)[?#](?s:.*)|[?#][^/]*=(?s:.*)`)
	// A data URL may be wrapped, as in "<data:text/plain,…>".
	data = regexp.MustCompile(`(?i)^\s*data:|\bdata:[\w/+.;=-]*,`)
)

// Clean returns a name as valid UTF-8 and as [Redact] leaves it. Of one that is then longer than
// MaxShown it returns the tail, after [Cut].
func Clean(name string) string {
	name = strings.ToValidUTF8(Redact(name), "\uFFFD")
	if len(name) > MaxShown {
		name = Cut + strings.ToValidUTF8(name[len(name)-MaxShown+len(Cut):], "")
	}
	return strings.Clone(name) // so as not to keep what was left out
}

// Redact removes a URL's user, query and fragment, and the body of a data URL. For any other name
// longer than MaxRead, whose end may not have been read, it returns [Cut] alone.
func Redact(name string) string {
	tooLong := len(name) > MaxRead
	name = name[:min(len(name), MaxRead)]
	// Every frame of every sample comes here, so a pattern is tried only if it can match.
	if strings.Contains(strings.ToLower(name), "data:") && data.MatchString(name) {
		return "data:"
	}
	if tooLong {
		return Cut
	}
	if strings.Contains(name, "@") {
		name = user.ReplaceAllString(name, "$1")
	}
	if strings.ContainsAny(name, "?#") {
		name = withoutSuffix(name)
	}
	return name
}

// withoutSuffix removes the query and the fragment.
func withoutSuffix(name string) string {
	if at := url.FindStringIndex(name); at != nil {
		if i := strings.IndexAny(name[at[1]:], "?#"); i >= 0 {
			name = name[:at[1]+i]
		}
	}
	return pathSuffix.ReplaceAllString(name, "$1")
}
