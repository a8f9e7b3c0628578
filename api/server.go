// Package api serves the loops and events of an [instrument.Source] over HTTP: a versioned
// REST API with its OpenAPI document, a live stream, metrics and a health check.
package api

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"os"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/klauspost/compress/gzhttp"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

// Options configures a [Server]. The zero value is safe: it makes a token of its own and keeps
// a short history in memory.
type Options struct {
	// Token is what readers must send as "Authorization: Bearer". If it is empty, a random one
	// is made; see [Server.Token].
	Token string
	// NoToken serves everyone. It is for a program that mounts the server behind its own login.
	NoToken bool
	// Hosts are the names accepted in a Host header, beside localhost and IP addresses.
	Hosts []string

	// Metrics, if set, is served at /metrics. MetricsToken reads that path and no other.
	Metrics      http.Handler
	MetricsToken string

	// History keeps events and series: a store from package agent/history, or nil for a short
	// history in memory. The server does not close it.
	History timeline.History
	// HistoryProblem tells readers why History is not the one that was asked for.
	HistoryProblem string
	// OnHistoryProblem is called with each new failure of History, and with nil when it recovers.
	// It must not block.
	OnHistoryProblem func(error)

	// Faults, if set, can be switched on and off through the API.
	Faults Faults
	// Page, if set, serves every other path. It needs no token, so it must hold no data.
	Page http.Handler
}

// Server is an [http.Handler] over a source's loops. It uses no absolute URL, so it can be
// mounted under any path with [http.StripPrefix].
type Server struct {
	options  Options
	host     string
	source   instrument.Source
	timeline *timeline.Timeline
	hub      hub
	handler  http.Handler
}

// New starts following source. Call [Server.Close] to stop.
func New(source instrument.Source, options Options) *Server {
	options.Token = cmp.Or(options.Token, rand.Text())
	if options.History == nil {
		options.History = timeline.NewMemory()
	}
	s := &Server{options: options, source: source, hub: hub{readers: map[*reader]bool{}}}
	s.host, _ = os.Hostname() // a label only
	s.timeline = timeline.Start(source, timeline.Config{History: options.History, OnHistoryProblem: options.OnHistoryProblem, OnChange: s.hub.send})

	compress, _ := gzhttp.NewWrapper( // these options are valid
		gzhttp.ExceptContentTypes([]string{"text/event-stream", "application/octet-stream"}),
		gzhttp.EnableZstd(false),
	)
	s.handler = compress(s.router())
	return s
}

func (s *Server) router() *gin.Engine {
	// gin prints its routes in debug mode. The mode is the whole program's, so it is put back.
	defer gin.SetMode(gin.Mode())
	gin.SetMode(gin.ReleaseMode)

	router := gin.New()
	router.RedirectTrailingSlash = false // the redirect would lose the mount's prefix
	router.HandleMethodNotAllowed = true
	router.Use(secureHeaders, checkHost(s.options.Hosts))
	router.Match([]string{http.MethodGet, http.MethodHead}, "/healthz", func(c *gin.Context) { c.String(http.StatusOK, "ok\n") })
	if s.options.Metrics != nil {
		router.GET("/metrics", s.requireToken(s.options.MetricsToken), gin.WrapH(s.options.Metrics))
	}
	s.register(router, router.Group("", s.requireToken("")))
	router.NoMethod(func(c *gin.Context) { refuse(c, http.StatusMethodNotAllowed, "this path does not take that method") })
	router.NoRoute(func(c *gin.Context) {
		if s.options.Page == nil || strings.HasPrefix(c.Request.URL.Path, "/api/") {
			refuse(c, http.StatusNotFound, "no such path; api/v1/openapi.json lists them")
			return
		}
		c.Status(http.StatusOK)
		s.options.Page.ServeHTTP(c.Writer, c.Request)
	})
	return router
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if asked, _, _ := strings.Cut(r.RequestURI, "?"); r.URL.Path == "" && asked != "" && !strings.HasSuffix(asked, "/") {
		// The page's relative links need the slash. http.Redirect would resolve this against the stripped path.
		w.Header().Set("Location", "./"+asked[strings.LastIndex(asked, "/")+1:]+"/")
		w.WriteHeader(http.StatusTemporaryRedirect)
		return
	}
	if path := r.URL.Path; path == "" || path[0] != '/' { // a prefix was stripped with its slash
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = "/"+path, ""
	}
	s.handler.ServeHTTP(w, withController(w, r))
}

// Token returns the token that readers need.
func (s *Server) Token() string { return s.options.Token }

// Close ends the live streams, stops following the source and saves what is not yet in the
// history. It may be called more than once.
func (s *Server) Close() {
	s.timeline.Close()
	s.hub.close()
}
