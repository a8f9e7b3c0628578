// Package top shows the live table of loops in a terminal. Like the page, it reads the HTTP API.
package top

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/loopscope/loopscope/cmd/loopscope/internal/console"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

const (
	refresh  = 500 * time.Millisecond
	pageSize = 1000
)

// Options says which server to show. Its errors name the command's flags.
type Options struct {
	URL, Token string
	// LocalToken is asked for a token if Token is empty and the server is on loopback.
	LocalToken func() (string, error)
	// Once prints one table, as Run does anyway if its output is not a terminal.
	Once bool
}

// Run shows the table until ctx is done or the user presses q.
func Run(ctx context.Context, options Options, in, output *os.File) error {
	out := &console.File{File: output}
	c, err := newClient(options)
	if err != nil {
		return err
	}
	once := options.Once || !term.IsTerminal(int(out.Fd()))
	loops, err := c.loops(ctx, pageSize, once)
	if err != nil {
		return err
	}
	if once {
		_, err := fmt.Fprintln(out, strings.Join(table(loops, time.Now(), false), "\n"))
		return err
	}

	ctx, quit := context.WithCancel(ctx)
	defer quit()
	if state, err := term.MakeRaw(int(in.Fd())); err == nil {
		defer func() { _ = term.Restore(int(in.Fd()), state) }()
		go awaitQuit(in, quit)
	}
	// The alternate screen, with no cursor, and long lines cut rather than wrapped.
	_, _ = io.WriteString(out, "\x1b[?1049h\x1b[?25l\x1b[?7l")
	defer func() { _, _ = io.WriteString(out, "\x1b[?7h\x1b[?25h\x1b[?1049l") }()
	return c.follow(ctx, out)
}

func awaitQuit(in io.Reader, quit func()) {
	defer quit()
	for key := []byte{0}; !strings.Contains("qQ\x03\x04", string(key)); {
		if _, err := in.Read(key); err != nil {
			return
		}
	}
}

func (c *client) follow(ctx context.Context, out *console.File) error {
	for ticks := time.Tick(refresh); ; {
		_, height, _ := term.GetSize(int(out.Fd()))
		if height == 0 {
			height = 24
		}
		lines := []string{fmt.Sprintf("loopscope  %s  %s  worst first, q to leave", c.base.Redacted(), time.Now().Format(time.TimeOnly)), ""}
		if loops, err := c.loops(ctx, min(max(height-3, 1), pageSize), false); err != nil {
			lines = append(lines, "Disconnected: "+instrument.Printable(err.Error()))
		} else {
			lines = append(lines, table(loops, time.Now(), os.Getenv("NO_COLOR") == "")...)
		}
		if _, err := io.WriteString(out, "\x1b[H"+strings.Join(lines, "\x1b[K\r\n")+"\x1b[J"); err != nil {
			return err
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
}

// loopList is a page of the API's loops.
type loopList struct {
	Loops []timeline.Loop `json:"loops"`
	Next  string          `json:"next"`
}

type client struct {
	base  *url.URL
	token string
}

func newClient(options Options) (*client, error) {
	address := strings.TrimSpace(options.URL)
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	address, _, _ = strings.Cut(address, "#") // as copied from a browser
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, fmt.Errorf("--url %q is not an address; write it like http://127.0.0.1:7070", address)
	}
	c := &client{base, options.Token}
	ip, _ := netip.ParseAddr(base.Hostname())
	if c.token == "" && options.LocalToken != nil && (ip.IsLoopback() || base.Hostname() == "localhost") {
		c.token, _ = options.LocalToken() // the server says whether it needs one
	}
	return c, nil
}

// loops returns the worst loops, or all of them in pages of limit.
func (c *client) loops(ctx context.Context, limit int, all bool) (loops []timeline.Loop, err error) {
	for cursor := "0"; cursor != ""; {
		page, err := c.page(ctx, url.Values{"limit": {fmt.Sprint(limit)}, "cursor": {cursor}})
		loops = append(loops, page.Loops...)
		if err != nil || !all {
			return loops, err
		}
		cursor = page.Next
	}
	return loops, nil
}

func (c *client) page(ctx context.Context, query url.Values) (list loopList, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	address := c.base.JoinPath("api/v1/loops")
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return list, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return list, fmt.Errorf("no agent answers at %s: %w; start one with \"sudo loopscope agent\", or give its --url", c.base.Redacted(), errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusUnauthorized {
		return list, errors.New("the agent wants its token; set LOOPSCOPE_TOKEN, or run top with sudo and the agent's --data-dir")
	}
	err = json.NewDecoder(response.Body).Decode(&list)
	if response.StatusCode != http.StatusOK || err != nil {
		return list, fmt.Errorf("%s answered %s with no list of loops; check --url", c.base.Redacted(), response.Status)
	}
	return list, nil
}
