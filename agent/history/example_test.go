package history_test

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/loopscope/loopscope/agent/history"
	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/dashboard"
	"github.com/loopscope/loopscope/loop"
)

func ExampleOpen() {
	folder, err := os.MkdirTemp("", "history")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()

	store, err := history.Open(filepath.Join(folder, "history.db"), history.Limits{Age: 7 * 24 * time.Hour, Bytes: 512e6})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = store.Close() }()
	loops := dashboard.New(loop.All(), api.Options{NoToken: true, History: store})
	defer loops.Close() // before the store

	w := httptest.NewRecorder()
	loops.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://localhost/api/v1/status", nil))
	var status struct{ Durable bool }
	err = json.Unmarshal(w.Body.Bytes(), &status)
	fmt.Println(status.Durable, err)
	// Output: true <nil>
}
