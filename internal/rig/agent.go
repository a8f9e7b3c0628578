package rig

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/instrument"
)

// Agent is a running "loopscope agent".
type Agent struct {
	*Loopscope
	URL, Token string
}

// StartAgent starts an agent on a free port of loopback, through a wrapper command if one is
// given. Either that or the arguments must keep it to processes of the test's own.
func StartAgent(t testing.TB, wrapper []string, arguments ...string) *Agent {
	t.Helper()
	data := filepath.Join(t.TempDir(), "data")
	a := &Agent{Loopscope: startThrough(t, wrapper, nil, "agent", append([]string{"--listen", "127.0.0.1:0", "--data-dir", data}, arguments...))}
	a.URL = a.Await("listening on ")
	token, err := os.ReadFile(filepath.Join(data, "token"))
	if err != nil {
		t.Fatal(err)
	}
	a.Token = strings.TrimSpace(string(token))
	return a
}

// AgentAt returns an agent that was started otherwise. Only its API can be used.
func AgentAt(t testing.TB, url, token string) *Agent {
	return &Agent{Loopscope: &Loopscope{Process: &Process{t: t}}, URL: url, Token: token}
}

// Get decodes the API's answer for a path.
func (a *Agent) Get(path string, answer any) {
	a.t.Helper()
	request, err := http.NewRequest(http.MethodGet, a.URL+path, nil)
	if err != nil {
		a.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+a.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		a.t.Fatal(err)
	}
	defer response.Body.Close() //nolint:errcheck // only read
	if err := json.NewDecoder(response.Body).Decode(answer); err != nil || response.StatusCode != http.StatusOK {
		a.t.Fatalf("%s: %s, %v", path, response.Status, err)
	}
}

// Loops returns the loops that the API lists.
func (a *Agent) Loops() []instrument.Summary {
	a.t.Helper()
	var list struct{ Loops []instrument.Summary }
	a.Get("/api/v1/loops?limit=2000", &list)
	return list.Loops
}

// AwaitLoop waits for the API to list a loop that matches, and returns it.
func (a *Agent) AwaitLoop(what string, matches func(instrument.Summary) bool) instrument.Summary {
	a.t.Helper()
	return await(a.t, what, a.Loops, matches)
}

func await[T any](t testing.TB, what string, list func() []T, matches func(T) bool) (found T) {
	t.Helper()
	Eventually(t, what, func() bool {
		all := list()
		i := slices.IndexFunc(all, matches)
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}
