// Package daemon runs the dashboard as a site of its own: it binds the port, keeps the tokens
// and the history in a data folder, and shuts down in order.
package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/loopscope/loopscope/agent/history"
	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/dashboard"
	"github.com/loopscope/loopscope/instrument"
)

// shortestPublicToken is the least length of a token that guards more than loopback.
const shortestPublicToken = 16

// Config describes a site. Its errors name the command's flags.
type Config struct {
	Listen          string
	TLSCert, TLSKey string
	// DataDir keeps the tokens that are not given, and the history. If it is empty, nothing is kept.
	DataDir string
	// History limits the history. If its age is zero, it is kept in memory.
	History history.Limits
	// API holds the tokens, host names and faults.
	API api.Options
	// Log takes a line for each thing that an operator should know. It takes the login link
	// only if it is a terminal. It must not block.
	Log io.Writer
	// Ready, if set, is called once the site follows its source, so that no event from then on is missed.
	Ready func()
}

// Site is a bound port and a locked data folder.
type Site struct {
	config   Config
	listener net.Listener
	tls      *tls.Config
	closers  []io.Closer
}

// Open binds the port and takes the data folder. Each error is one line with its remedy.
func Open(config Config) (*Site, error) {
	s := &Site{config: config}
	options := &s.config.API
	options.Token, options.MetricsToken = CleanToken(options.Token), CleanToken(options.MetricsToken)
	for _, step := range []func() error{s.loadCertificate, s.listen, s.openFolder, s.checkTokens} {
		if err := step(); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

func (s *Site) loadCertificate() error {
	cert, key := s.config.TLSCert, s.config.TLSKey
	if cert == "" && key == "" {
		return nil
	}
	if cert == "" || key == "" {
		return errors.New("--tls-cert and --tls-key go together; give both")
	}
	pair, err := tls.LoadX509KeyPair(cert, key)
	if err != nil {
		return fmt.Errorf("load --tls-cert and --tls-key: %w", err)
	}
	s.tls = &tls.Config{Certificates: []tls.Certificate{pair}}
	s.config.API.Hosts = append(s.config.API.Hosts, pair.Leaf.DNSNames...)
	return nil
}

func (s *Site) listen() (err error) {
	address := s.config.Listen
	if _, err := strconv.ParseUint(address, 10, 16); err == nil {
		address = "127.0.0.1:" + address
	}
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("--listen %q is not an address; write it like 127.0.0.1:7070", s.config.Listen)
	}
	s.listener, err = net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%s is already in use; stop what listens there, or choose another address with --listen", address)
	} else if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	s.closers = append(s.closers, s.listener)
	if host != "" {
		s.config.API.Hosts = append(s.config.API.Hosts, host)
	}
	return nil
}

func (s *Site) openFolder() error {
	dir, options := s.config.DataDir, &s.config.API
	if dir == "" {
		return nil
	}
	lock, err := lockFolder(dir)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, lock)
	for name, token := range map[string]*string{tokenFile: &options.Token, metricsTokenFile: &options.MetricsToken} {
		if *token == "" {
			if *token, err = keptToken(filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return s.openHistory()
}

// openHistory carries on in memory if the file cannot be used, since watching matters more.
func (s *Site) openHistory() error {
	limits, path := s.config.History, filepath.Join(s.config.DataDir, historyFile)
	if limits.Age == 0 {
		return nil
	}
	if limits.Bytes < history.SmallestSize {
		return fmt.Errorf("--history-size is too small; give at least %dMB, or --history 0 to keep none on disk", history.SmallestSize/1_000_000)
	}
	var store *history.Store
	err := claim(path, path+"-wal", path+"-shm")
	if err == nil {
		store, err = history.Open(path, limits)
	}
	if err != nil {
		s.config.API.HistoryProblem = err.Error()
		s.say("history is kept in memory only: %v", err)
		return nil
	}
	s.config.API.History, s.closers = store, append(s.closers, store)
	return nil
}

func (s *Site) checkTokens() error {
	options := &s.config.API
	if options.Token != "" && options.Token == options.MetricsToken {
		return errors.New("LOOPSCOPE_METRICS_TOKEN is the same as LOOPSCOPE_TOKEN, so it would read everything; choose another")
	}
	for _, token := range []string{options.Token, options.MetricsToken} {
		if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
			return errors.New("a token holds characters that an HTTP header cannot; use one line of ASCII")
		}
		if token != "" && len(token) < shortestPublicToken && !s.address().IP.IsLoopback() {
			return fmt.Errorf("a token is too short for an address beyond loopback; use %d characters or more", shortestPublicToken)
		}
	}
	return nil
}

func (s *Site) address() *net.TCPAddr { return s.listener.Addr().(*net.TCPAddr) }

// URL returns where a browser on this host finds the site.
func (s *Site) URL() string {
	address, scheme := *s.address(), "http://"
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if s.tls != nil {
		scheme = "https://"
	}
	return scheme + address.String()
}

func (s *Site) say(format string, args ...any) {
	_, _ = fmt.Fprintf(s.config.Log, "loopscope: "+format+"\n", args...)
}

// Serve serves source until ctx is done, and returns once the history has everything.
// Metrics may be nil.
func (s *Site) Serve(ctx context.Context, source instrument.Source, metrics http.Handler) error {
	options := s.config.API
	options.Metrics = metrics
	options.OnHistoryProblem = func(err error) {
		if err != nil {
			s.say("history is failing, and watching goes on: %v", err)
		} else {
			s.say("history works again")
		}
	}
	handler := dashboard.New(source, options)
	defer handler.Close()
	server := &http.Server{
		Handler: handler, TLSConfig: s.tls, ErrorLog: log.New(s.config.Log, "loopscope: ", 0),
		ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	if s.config.Ready != nil {
		s.config.Ready()
	}
	s.announce(handler.Token())

	failed := make(chan error, 1)
	go func() {
		if s.tls != nil {
			failed <- server.ServeTLS(s.listener, "", "")
		} else {
			failed <- server.Serve(s.listener)
		}
	}()
	select {
	case err := <-failed:
		return fmt.Errorf("serve %s: %w", s.URL(), err)
	case <-ctx.Done():
	}
	handler.Close() // ends the streams
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		return server.Close()
	}
	return nil
}

func (s *Site) announce(token string) {
	s.say("listening on %s", s.URL())
	if !s.address().IP.IsLoopback() && s.tls == nil {
		s.say("%s is open to the network without TLS, so tokens cross it in the clear; see --tls-cert", s.address())
	}
	if f, ok := s.config.Log.(interface{ Fd() uintptr }); ok && term.IsTerminal(int(f.Fd())) {
		s.say("open %s", dashboard.LoginLink(s.URL(), token))
	} else if kept, _ := ReadToken(s.config.DataDir); s.config.DataDir != "" && kept == token {
		s.say("log in with the token in %s", filepath.Join(s.config.DataDir, tokenFile))
	} else if s.config.API.Token != "" {
		s.say("log in with LOOPSCOPE_TOKEN")
	} else {
		s.say("to log in, set LOOPSCOPE_TOKEN or run this in a terminal, where it prints a link")
	}
}

// Close gives up the port and the data folder.
func (s *Site) Close() {
	for _, closer := range slices.Backward(s.closers) {
		_ = closer.Close() // nothing is left to write
	}
	s.closers = nil
}
