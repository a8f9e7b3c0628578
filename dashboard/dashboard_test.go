package dashboard

import (
	"bytes"
	"compress/gzip"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/loop"
)

func TestMountingLinksNeitherEBPFNorSQLite(t *testing.T) {
	imports, err := exec.Command("go", "list", "-deps", ".", "../api", "../examples/dashboard").Output()
	if err != nil || !bytes.Contains(imports, []byte("gin-gonic/gin\n")) {
		t.Fatalf("%v: %s", err, imports)
	}
	if heavy := regexp.MustCompile(`.*(ebpf|sqlite|modernc|loopscope/(agent|probes)).*`).FindAll(imports, -1); heavy != nil {
		t.Errorf("links %s", heavy)
	}
}

func TestMountsUnderAnyPrefix(t *testing.T) {
	handler := New(loop.All(), api.Options{})
	defer handler.Close()
	for _, strip := range []string{"", "/debug/loops", "/debug/loops/"} {
		get := func(path, header, value string) *httptest.ResponseRecorder {
			r, w := httptest.NewRequest(http.MethodGet, "http://localhost"+strings.TrimSuffix(strip, "/")+path, nil), httptest.NewRecorder()
			r.Header.Set(header, value)
			http.StripPrefix(strip, handler).ServeHTTP(w, r)
			return w
		}
		page := get("/", "Accept", "text/html")
		for i, answer := range []struct{ got, want int }{
			{page.Code, http.StatusOK},
			{get("/main.js", "If-None-Match", page.Header().Get("ETag")).Code, http.StatusNotModified},
			{get("/missing.js", "Accept", "*/*").Code, http.StatusNotFound},
			{get("/api/v1/loops", "Accept", "*/*").Code, http.StatusUnauthorized},
			{get("/api/v1/loops", "Authorization", "Bearer "+handler.Token()).Code, http.StatusOK},
		} {
			if answer.got != answer.want {
				t.Errorf("under %q, request %d: %d, want %d", strip, i, answer.got, answer.want)
			}
		}
		if to := get("", "Accept", "text/html").Header().Get("Location"); strip == "/debug/loops" && to != "./loops/" {
			t.Errorf("without its slash, the mount leads to %q", to)
		}
		if encoding := get("/main.js", "Accept-Encoding", "gzip").Header().Get("Content-Encoding"); encoding != "gzip" {
			t.Errorf("scripts are sent as %q", encoding)
		}
	}
}

func TestFilesAreSmall(t *testing.T) {
	var sent bytes.Buffer
	err := fs.WalkDir(embedded, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(embedded, path)
		w := gzip.NewWriter(&sent)
		_, _ = w.Write(data)
		_ = w.Close()
		return err
	})
	if err != nil || sent.Len() > 150_000 {
		t.Errorf("%d bytes compressed (%v)", sent.Len(), err)
	}
}

func TestLoginLinkKeepsTheTokenFromTheServer(t *testing.T) {
	const want = "http://localhost:7070/debug/#/login?token=a%26b+c%23"
	if link := LoginLink("http://localhost:7070/debug/", "a&b c#"); link != want {
		t.Errorf("got %s", link)
	}
}
