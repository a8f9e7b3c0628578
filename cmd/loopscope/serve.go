package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/loopscope/loopscope/cmd/loopscope/internal/daemon"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

const defaultListen = "127.0.0.1:7070"

// server is the dashboard and API of a command.
type server struct {
	config              daemon.Config
	keepFor, keepAtMost string
	site                *daemon.Site
}

func (s *server) addFlags(flags *pflag.FlagSet) {
	s.addListenFlags(flags)
	flags.StringVar(&s.config.DataDir, "data-dir", daemon.DefaultDataDir(), "`folder` for the tokens and the history")
	flags.StringVar(&s.keepFor, "history", "7d", "how long history is kept, as an `age` such as 12h or 30d; 0 keeps it in memory only")
	flags.StringVar(&s.keepAtMost, "history-size", "512MB", "the most disk `space` that history takes")
}

func (s *server) addListenFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.config.Listen, "listen", defaultListen, "`address` of the dashboard and the API")
	flags.StringSliceVar(&s.config.API.Hosts, "allowed-hosts", nil, "host `names` to answer to, beside localhost and IP addresses")
	flags.StringVar(&s.config.TLSCert, "tls-cert", "", "serve HTTPS with the certificate in this PEM `file`")
	flags.StringVar(&s.config.TLSKey, "tls-key", "", "the PEM `file` with the key of --tls-cert")
}

// open binds the port, locks the data folder, and makes or reads the tokens. Unless it fails, the
// caller closes the site.
func (s *server) open() (err error) {
	if s.config.DataDir != "" {
		s.config.History.Age, err = timeline.ParseAge(s.keepFor)
		if err != nil || s.config.History.Age < 0 {
			return fmt.Errorf("--history %q is not an age; write it like 12h or 7d", s.keepFor)
		}
		size, err := humanize.ParseBytes(s.keepAtMost)
		if err != nil || size > math.MaxInt64 {
			return fmt.Errorf("--history-size %q is not a size; write it like 512MB", s.keepAtMost)
		}
		s.config.History.Bytes = int64(size)
	}
	s.config.API.Token, s.config.API.MetricsToken = os.Getenv("LOOPSCOPE_TOKEN"), os.Getenv("LOOPSCOPE_METRICS_TOKEN")
	s.config.Log = stderr
	s.site, err = daemon.Open(s.config)
	return err
}

// serve returns once ctx is done and the history has everything. Metrics may be nil. It calls
// closeSource first, so that the source's last reports are saved too.
func (s *server) serve(ctx context.Context, source instrument.Source, metrics http.Handler, closeSource func() error) error {
	closeOnce := sync.OnceValue(closeSource)
	closed, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		_ = closeOnce() // its result is returned below
		cancel()
	})()
	return errors.Join(s.site.Serve(closed, source, metrics), closeOnce())
}
