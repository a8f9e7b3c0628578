package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"
)

// policy lets the page load its own files and nothing else, and lets no script turn a string
// into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func secureHeaders(c *gin.Context) {
	c.Header("Content-Security-Policy", policy)
	c.Header("Cross-Origin-Resource-Policy", "same-origin")
	c.Header("X-Content-Type-Options", "nosniff")
	c.Header("Referrer-Policy", "no-referrer")
	c.Header("Cache-Control", "no-store")
}

// checkHost refuses names that the operator did not choose, so that a web site cannot reach
// the server by pointing a name of its own at this address.
func checkHost(names []string) gin.HandlerFunc {
	allowed := map[string]bool{"localhost": true}
	for _, name := range names {
		allowed[hostname(name)] = true
	}
	return func(c *gin.Context) {
		name := hostname(c.Request.Host)
		if _, err := netip.ParseAddr(name); err != nil && !allowed[name] {
			refuse(c, http.StatusForbidden,
				"this host name is not allowed; use localhost or an IP address, or add it to --allowed-hosts (Options.Hosts)")
		}
	}
}

func hostname(host string) string {
	name := (&url.URL{Host: strings.TrimSpace(host)}).Hostname()
	return strings.ToLower(strings.TrimSuffix(name, "."))
}

// requireToken admits the server's token, and also another if that is not empty.
//
// Tokens are read from the Authorization header alone. A query string ends up in logs, and a
// cookie would be sent to every other port of the same host.
func (s *Server) requireToken(another string) gin.HandlerFunc {
	return func(c *gin.Context) {
		scheme, token, _ := strings.Cut(c.GetHeader("Authorization"), " ")
		token = strings.TrimSpace(token)
		valid := strings.EqualFold(scheme, "Bearer") && token != "" &&
			(sameToken(token, s.options.Token) || sameToken(token, another))
		if !valid && !s.options.NoToken {
			c.Header("WWW-Authenticate", `Bearer realm="loopscope"`)
			refuse(c, http.StatusUnauthorized,
				`send "Authorization: Bearer" with LOOPSCOPE_TOKEN, or with the file "token" in the agent's --data-dir`)
		}
	}
}

// sameToken compares digests, so that its time tells nothing of the secret, its length included.
func sameToken(given, secret string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

func refuse(c *gin.Context, status int, detail string) {
	c.Header("Content-Type", "application/problem+json")
	c.AbortWithStatusJSON(status, huma.ErrorModel{Title: http.StatusText(status), Status: status, Detail: detail})
}
