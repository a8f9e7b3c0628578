// Package dashboard is loopscope's web page. Its files are embedded, it makes no outside
// request, and it speaks to the HTTP API alone.
package dashboard

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/instrument"
)

//go:embed static
var embedded embed.FS

// New returns the dashboard and the API over a source's loops as one handler. It needs no
// privilege, and can be mounted under any path with [http.StripPrefix]. Close it when done.
func New(source instrument.Source, options api.Options) *api.Server {
	static, _ := fs.Sub(embedded, "static") // the name is valid
	files := http.FileServerFS(static)
	options.Page = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("ETag", version())
		files.ServeHTTP(w, r)
	})
	return api.New(source, options)
}

// version is an entity tag that changes with any file.
var version = sync.OnceValue(func() string {
	sum := sha256.New()
	_ = fs.WalkDir(embedded, ".", func(path string, _ fs.DirEntry, _ error) error {
		data, _ := embedded.ReadFile(path) // a folder has none
		sum.Write(data)
		return nil
	})
	return fmt.Sprintf(`W/"%x"`, sum.Sum(nil)[:8])
})

// LoginLink returns a link that opens the dashboard at base and logs in. The token is in the
// fragment, which browsers send to no server. The link is as secret as the token.
func LoginLink(base, token string) string {
	return strings.TrimSuffix(base, "/") + "/#/login?token=" + url.QueryEscape(token)
}
