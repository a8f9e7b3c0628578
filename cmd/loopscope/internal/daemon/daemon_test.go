package daemon

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/loopscope/loopscope/agent/history"
	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/loop"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func usual(t *testing.T) Config {
	return Config{
		Listen: "127.0.0.1:0", DataDir: filepath.Join(t.TempDir(), "data"), Log: io.Discard,
		History: history.Limits{Age: time.Hour, Bytes: history.SmallestSize},
	}
}

// during serves a site while use runs.
func during(t *testing.T, config Config, use func(*Site)) {
	t.Helper()
	site, err := Open(config)
	if err != nil {
		t.Fatal(err)
	}
	defer site.Close()
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- site.Serve(ctx, loop.All(), http.NotFoundHandler()) }()
	defer func() {
		if cancel(); <-served != nil {
			t.Error("serving failed")
		}
	}()
	use(site)
}

func get(client *http.Client, url, token string) string {
	request := must(http.NewRequest(http.MethodGet, url, nil))
	request.Header.Set("Authorization", "Bearer "+token)
	response := must(client.Do(request))
	defer func() { _ = response.Body.Close() }()
	return fmt.Sprint(response.StatusCode, " ", string(must(io.ReadAll(response.Body))))
}

func TestTokensAreKeptPrivateAndOutOfLogs(t *testing.T) {
	config, log := usual(t), must(os.Create(filepath.Join(t.TempDir(), "log")))
	config.Log = log
	var token, metrics string
	during(t, config, func(site *Site) {
		token, metrics = must(ReadToken(config.DataDir)), CleanToken(string(must(os.ReadFile(filepath.Join(config.DataDir, metricsTokenFile)))))
		got := get(http.DefaultClient, site.URL()+"/api/v1/status", token) + get(http.DefaultClient, site.URL()+"/api/v1/status", metrics)
		if len(token) < 26 || !strings.Contains(got, `"durable":true`) || !strings.Contains(got, "\n401 ") {
			t.Errorf("with the token %q and then the scraper's: %s", token, got)
		}
		for _, entry := range must(os.ReadDir(config.DataDir)) {
			if mode := must(entry.Info()).Mode(); mode != 0o600 {
				t.Errorf("%s has mode %s", entry.Name(), mode)
			}
		}
	})
	said := string(must(os.ReadFile(log.Name())))
	if strings.Contains(said, token) || strings.Contains(said, metrics) || !strings.Contains(said, "listening on http://127.0.0.1:") {
		t.Errorf("the log says: %s", said)
	}

	// The token is the same after a restart, even if an editor has saved it.
	path := filepath.Join(config.DataDir, tokenFile)
	if err := errors.Join(os.WriteFile(path, []byte("\ufeff"+token+"\r\n"), 0), os.Chmod(path, 0o644)); err != nil {
		t.Fatal(err)
	}
	terminal, device, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = errors.Join(terminal.Close(), device.Close()) }()
	config.Log = device
	during(t, config, func(site *Site) {
		lines := bufio.NewReader(terminal)
		if said := must(lines.ReadString('\n')) + must(lines.ReadString('\n')); !strings.Contains(said, site.URL()+"/#/login?token="+token+"\r\n") {
			t.Errorf("the terminal shows: %s", said)
		}
	})
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 {
		t.Errorf("the token has mode %s", mode)
	}
}

func TestEachRefusalIsOneLineWithItsRemedy(t *testing.T) {
	running := usual(t)
	during(t, running, func(site *Site) {
		for remedy, spoil := range map[string]func(*Config){
			"already in use; stop what listens there, or choose another address with --listen": func(c *Config) { c.Listen = site.address().String() },
			"another agent is using " + running.DataDir:                                        func(c *Config) { c.DataDir = running.DataDir },
			"write it like 127.0.0.1:7070":                                                     func(c *Config) { c.Listen = "http://localhost:1" },
			"not a directory; choose another folder":                                           func(c *Config) { c.DataDir = filepath.Join(running.DataDir, tokenFile, "x") },
			"give both":                                                                        func(c *Config) { c.TLSCert = "cert.pem" },
			"load --tls-cert":                                                                  func(c *Config) { c.TLSCert, c.TLSKey = "none.pem", "none.pem" },
			"--history-size is too small":                                                      func(c *Config) { c.History.Bytes = 1000 },
			"would read everything":                                                            func(c *Config) { c.API = api.Options{Token: "same", MetricsToken: "same\n"} },
			"one line of ASCII":                                                                func(c *Config) { c.API.Token = "two\nlines" },
			"symbolic links; choose another folder": func(c *Config) {
				c.DataDir = t.TempDir()
				_ = os.Symlink(filepath.Join(running.DataDir, tokenFile), filepath.Join(c.DataDir, tokenFile))
			},
		} {
			config := usual(t)
			spoil(&config)
			if _, err := Open(config); err == nil || !strings.Contains(err.Error(), remedy) || strings.Contains(err.Error(), "\n") {
				t.Errorf("got %v, want %q", err, remedy)
			}
		}
	})
}

func TestADamagedHistoryIsLeftAloneAndWatchingGoesOn(t *testing.T) {
	config, garbage := usual(t), strings.Repeat("garbage ", 1000)
	config.DataDir, config.API.Token = t.TempDir(), "token"
	path := filepath.Join(config.DataDir, historyFile)
	if err := os.WriteFile(path, []byte(garbage), 0o600); err != nil {
		t.Fatal(err)
	}
	during(t, config, func(site *Site) {
		if status := get(http.DefaultClient, site.URL()+"/api/v1/status", "token"); !strings.Contains(status, `"durable":false,"history_problem":"`+path+" is damaged") {
			t.Errorf("status: %s", status)
		}
	})
	if string(must(os.ReadFile(path))) != garbage {
		t.Error("the file was changed")
	}
}

func TestTLS(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, public, private))
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})...)
	path := filepath.Join(t.TempDir(), "site.pem")
	if err := os.WriteFile(path, both, 0o600); err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(both)
	config := Config{Listen: "0", TLSCert: path, TLSKey: path, API: api.Options{Token: "token"}, Log: io.Discard}
	during(t, config, func(site *Site) {
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
		if got := get(client, site.URL()+"/api/v1/loops", "token"); !strings.HasPrefix(site.URL(), "https://127.0.0.1:") || !strings.HasPrefix(got, "200 ") {
			t.Errorf("%s: %s", site.URL(), got)
		}
		if got := get(client, "http://"+site.address().String()+"/api/v1/loops", "token"); !strings.HasPrefix(got, "400 ") {
			t.Errorf("plain HTTP: %s", got)
		}
	})
}
