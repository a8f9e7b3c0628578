package api

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

type oneFault struct{ on bool }

func (f *oneFault) List() []Fault { return []Fault{{Name: "cpu", On: f.on}} }

func (f *oneFault) Set(_ string, on bool) error {
	f.on = on
	return nil
}

func guarded(t *testing.T) *Server {
	ok := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	return start(t, new(source), Options{
		Metrics: ok, MetricsToken: "the-scraper's-token", Page: ok, Faults: new(oneFault), Hosts: []string{" Ops.Example.com:8443"},
	})
}

// The routes come from the router, so that a new one cannot be forgotten.
func TestEveryRouteButHealthNeedsTheToken(t *testing.T) {
	s := guarded(t)
	routes := s.router().Routes()
	if len(routes) < 12 {
		t.Fatalf("only %d routes", len(routes))
	}
	for _, route := range routes {
		for _, credential := range []struct{ query, header, value string }{
			{}, {header: "Authorization", value: "Bearer"}, {header: "Authorization", value: "Bearer "},
			{header: "Authorization", value: "Bearer " + testToken[1:]}, {header: "Authorization", value: "Bearer " + testToken + "x"},
			{header: "Authorization", value: "Basic " + testToken}, {header: "Authorization", value: testToken},
			{header: "Authorization", value: "Bearer the-scraper's-token"},
			{header: "Cookie", value: "token=" + testToken},
			{query: "?token=" + url.QueryEscape(testToken)}, {query: "?access_token=" + url.QueryEscape(testToken)},
		} {
			r, w := httptest.NewRequest(route.Method, "http://localhost"+route.Path+credential.query, nil), httptest.NewRecorder()
			r.Header.Set(credential.header, credential.value)
			s.ServeHTTP(w, r)
			want := http.StatusUnauthorized
			if route.Path == "/healthz" || route.Path == "/metrics" && strings.Contains(credential.value, "scraper") {
				want = http.StatusOK
			}
			if w.Code != want || strings.Contains(w.Body.String(), testToken[1:]) {
				t.Errorf("%s with %q: %d %s", route.Path, credential, w.Code, w.Body)
			}
		}
	}
	expect(t, "the reader's token, loosely typed", call(s, base+"/loops", "Authorization", "bearer  "+testToken+" ").Code, http.StatusOK)
	expect(t, "the reader's token for metrics", call(s, "/metrics", "Authorization", "Bearer "+testToken).Code, http.StatusOK)
}

func TestZeroOptionsAreClosed(t *testing.T) {
	s := New(new(source), Options{Metrics: http.NotFoundHandler()})
	defer s.Close()
	for _, path := range []string{base + "/loops", "/metrics"} {
		expect(t, path+" with an empty token", call(s, path, "Authorization", "Bearer ").Code, http.StatusUnauthorized)
	}
	expect(t, "its own token", call(s, base+"/loops", "Authorization", "Bearer "+s.Token()).Code, http.StatusOK)

	open := New(new(source), Options{NoToken: true})
	defer open.Close()
	expect(t, "NoToken", call(open, base+"/loops").Code, http.StatusOK)
	expect(t, "NoToken from a foreign host", call(open, base+"/loops", "Host", "other.example").Code, http.StatusForbidden)
}

func TestHostHeaders(t *testing.T) {
	s := guarded(t)
	for host, allowed := range map[string]bool{
		"localhost": true, "LOCALHOST.:7070": true, "127.0.0.1:7070": true, "[::1]:7070": true, "[::1]": true, "192.0.2.7": true,
		"ops.example.com": true, "ops.example.com:1": true,
		"example.com": false, "localhost.example.com": false, "127.0.0.1.example.com": false, "a.ops.example.com": false, ":7070": false,
	} {
		for _, path := range []string{"/", "/healthz", "/metrics", base + "/loops"} {
			want := map[bool]int{true: http.StatusOK, false: http.StatusForbidden}[allowed]
			expect(t, host+path, call(s, path, "Host", host, "Authorization", "Bearer "+testToken).Code, want)
		}
	}
}

func TestEveryResponseCarriesThePolicy(t *testing.T) {
	s := guarded(t)
	for _, w := range []*httptest.ResponseRecorder{
		call(s, "/"), call(s, base+"/loops"), callAPI(s, "/loops"), callAPI(s, "/events/none"), callAPI(s, "/openapi.json"),
		call(s, "/", "Host", "other.example"), call(s, base+"/loops", "Origin", "http://localhost:1", "Authorization", "Bearer "+testToken),
	} {
		header := w.Header()
		csp := header.Get("Content-Security-Policy")
		if !strings.HasPrefix(csp, "default-src 'none'") || strings.ContainsAny(csp, "*:") || strings.Contains(csp, "unsafe") ||
			!strings.Contains(csp, "frame-ancestors 'none'") {
			t.Errorf("policy %q", csp)
		}
		expect(t, "referrer", header.Get("Referrer-Policy"), "no-referrer")
		expect(t, "sniffing", header.Get("X-Content-Type-Options"), "nosniff")
		expect(t, "cookie and CORS", header.Get("Set-Cookie")+header.Get("Access-Control-Allow-Origin"), "")
	}
}
