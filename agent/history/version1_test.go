package history

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/instrument"
)

type noLoops struct{ instrument.Feed }

func (*noLoops) Loops() []*instrument.Snapshot { return nil }
func (*noLoops) Drops() map[string]uint64      { return nil }

// Every release must say of a file of version 1 all that the first release said of it.
// testdata/v1/make_test.go tells how the file and those answers were made.
func TestAFileOfVersion1OpensWhole(t *testing.T) {
	var answers []struct {
		Hours    time.Duration
		Path     string
		Response map[string]any
	}
	check(t, json.Unmarshal(must(os.ReadFile("testdata/v1/answers.json")), &answers))
	path := newPath(t)
	check(t, os.WriteFile(path, must(os.ReadFile("testdata/v1/history.db")), 0o600))

	synctest.Test(t, func(t *testing.T) { // whose clock begins when the file does
		began, store := time.Now(), open(t, path, week)
		for _, want := range answers {
			time.Sleep(time.Until(began.Add(want.Hours * time.Hour)))
			server, w := api.New(new(noLoops), api.Options{NoToken: true, History: store}), httptest.NewRecorder()
			server.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://localhost/api/v1/"+want.Path, nil))
			server.Close()
			var got map[string]any
			check(t, json.Unmarshal(w.Body.Bytes(), &got))
			if advice, _ := got["advice"].(string); advice != "" { // it is not in the file, so its words may change
				want.Response["advice"] = advice
			}
			expectAllOf(t, fmt.Sprintf("after %d h, %s", want.Hours, want.Path), got, want.Response)
		}
		check(t, store.SaveEvents([]*instrument.Event{{Type: instrument.Stall, ID: "new", Start: time.Now()}}))
	})
}

// expectAllOf compares decoded JSON. Objects may have gained fields, and times may be in another zone.
func expectAllOf(t *testing.T, place string, got, want any) {
	t.Helper()
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name := range want {
			expectAllOf(t, place+"."+name, fields[name], want[name])
		}
	case []any:
		items, _ := got.([]any)
		if len(items) != len(want) {
			t.Errorf("%s: got %d items, want %d", place, len(items), len(want))
			return
		}
		for i := range want {
			expectAllOf(t, fmt.Sprintf("%s[%d]", place, i), items[i], want[i])
		}
	default:
		if instant, err := time.Parse(time.RFC3339, fmt.Sprint(got)); err == nil {
			got = instant.UTC().Format(time.RFC3339Nano)
		}
		if got != want {
			t.Errorf("%s: got %v, want %v", place, got, want)
		}
	}
}
