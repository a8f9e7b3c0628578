package browser

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/google/pprof/profile"

	"github.com/loopscope/loopscope/dashboard"
	"github.com/loopscope/loopscope/internal/rig"
)

const token = "a-token-for-the-test"

// open starts a browser. When the test ends, no script may have failed, nothing may have broken
// the policy or left loopback, and the token must have travelled in its header alone.
func open(t *testing.T) *Page {
	p := Open(t.Fatal)
	t.Cleanup(func() {
		p.Close()
		for _, complaint := range p.Complaints() {
			t.Error("the browser complained: ", complaint)
		}
		for _, r := range p.Requests() {
			if !strings.HasPrefix(strings.TrimPrefix(r.URL, "blob:"), "http://127.0.0.1:") && !strings.HasPrefix(r.URL, "data:") || strings.Contains(r.URL, token) {
				t.Error("the page asked for ", r.URL)
			}
		}
	})
	return p
}

// serve starts a command with the test's token, and returns it with what it prints after announcement.
func serve(t *testing.T, announcement string, line ...string) (*rig.Process, string) {
	cmd := rig.Command(line[0], line[1:]...)
	cmd.Env = append(cmd.Env, "LOOPSCOPE_TOKEN="+token)
	process := rig.Start(t, cmd)
	return process, process.Await(announcement)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// checkout is a Node.js program that can be held in a synchronous read.
type checkout struct {
	*rig.Process
	t    *testing.T
	pipe string
}

func startCheckout(t *testing.T) checkout {
	pipe := filepath.Join(t.TempDir(), "settings.json")
	check(t, syscall.Mkfifo(pipe, 0o600))
	c := checkout{rig.Start(t, rig.Command(rig.Tool(t, "node22/bin/node"), "testdata/checkout.js", pipe)), t, pipe}
	c.Await("ready")
	return c
}

func (c checkout) block() (release func()) {
	writer, err := os.OpenFile(c.pipe, os.O_RDWR, 0)
	check(c.t, err)
	c.Send("refresh")
	return func() { check(c.t, writer.Close()) }
}

// watch starts an agent, with a threshold that a crowded machine will not reach by itself.
func (c checkout) watch(listen, data string, wrapper ...string) (*rig.Process, string) {
	return serve(c.t, "listening on ", append(wrapper, rig.Binary(c.t), "agent",
		"--pid", strconv.Itoa(c.PID()), "--threshold", "1s", "--listen", listen, "--data-dir", data)...)
}

func TestAStallIsExplainedWhileItLastsAndAfterTheAgentIsKilled(t *testing.T) {
	p, node, data := open(t), startCheckout(t), filepath.Join(t.TempDir(), "data")
	agent, url := node.watch("127.0.0.1:0", data)
	p.Visit(dashboard.LoginLink(url, token))
	p.See("tr.running", "checkout")
	p.Until(`location.hash === '#/' && document.cookie === ''`)

	release := node.block()
	p.See("tr.stalled .badge", "stalled")
	clock := Eval[string](p, `document.querySelector('tr.stalled .stall').textContent`)
	p.Until(`document.querySelector('tr.stalled .clock') && document.querySelector('tr.stalled .stall').textContent !== %s`, clock)

	p.Click("tr.stalled .name a", "checkout")
	p.See(`.stuck[data-phase="timers"]`, "stuck here")
	p.See(".chart:has(canvas) .legend span", "read")
	p.Click(".feed a.ongoing", "going on")
	culprit := func() {
		p.See("h1", "blocked in read("+node.pipe+"), called from loadSettings at checkout.js:6")
		p.See(".frames .culprit", "testdata/checkout.js:6")
		p.See(".flame .user", "refreshPrices")
		p.See(".spent tr:first-child", "Blocking I/O")
		p.See(".advice", "fs.promises")
	}
	culprit()
	release()
	p.See("h1", "was stalled for")
	verdict, address := Eval[string](p, `document.querySelector('h1').textContent`), Eval[string](p, `location.href`)
	exportsTheEvent(t, p, verdict)

	agent.Signal(syscall.SIGKILL)
	agent.Wait()
	p.See(".notice", "Disconnected")
	node.watch(strings.TrimPrefix(url, "http://"), data)
	p.See("#connection", "Live")

	p.Visit(url)
	p.Click("tr.running .stall a", "Blocking I/O")
	culprit()
	p.Click("nav a", "Problems")
	p.Click(".problems .what a", verdict)
	culprit()
	p.Until(`location.href === %s`, address)
	p.Click(".actions a", "The loop at that time")
	p.See("h1", "checkout")
	p.See(".feed", verdict)
}

func exportsTheEvent(t *testing.T, p *Page, verdict string) {
	downloads := t.TempDir()
	p.Do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.CallBrowser(ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: downloads})
		for _, name := range []string{"clipboard-read", "clipboard-write"} {
			if err == nil {
				_, err = chromedp.CallBrowser(ctx, cdpbrowser.SetPermission, cdpbrowser.SetPermissionParams{Permission: &cdpbrowser.PermissionDescriptor{Name: name}, Setting: "granted"})
			}
		}
		return err
	}))
	p.Click("button", "Copy as text")
	p.See(".actions", "Copied.")
	if text := Eval[string](p, `navigator.clipboard.readText()`); !strings.HasPrefix(text, verdict) || !strings.Contains(text, "* loadSettings") {
		t.Errorf("copied %q", text)
	}
	p.Click("button", "Save as pprof")
	rig.Eventually(t, "a profile with the culprit in it", func() bool {
		names, _ := filepath.Glob(filepath.Join(downloads, "*.pb.gz"))
		data, _ := os.ReadFile(strings.Join(names, ""))
		saved, err := profile.ParseData(data)
		return err == nil && strings.Contains(saved.String(), "loadSettings")
	})
}

func TestAFullDiskDoesNotStopTheWatching(t *testing.T) {
	p, node, data := open(t), startCheckout(t), t.TempDir()
	agent, url := node.watch("127.0.0.1:0", data, "unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=2m none "$0" && exec "$@"`, data)
	p.Visit(dashboard.LoginLink(url, token))
	p.See("tr.running", "checkout")

	filler := filepath.Join("/proc", strconv.Itoa(agent.PID()), "root", data, "filler")
	if os.WriteFile(filler, make([]byte, 4<<20), 0o600) == nil {
		t.Fatal("the disk did not fill")
	}
	release := node.block()
	p.Click("tr.stalled .stall a", "going on")
	p.See(".frames .culprit", "checkout.js:6")
	agent.Await("history is failing")
	p.Do(chromedp.Reload())
	p.See(".notice", "free some disk space")

	check(t, os.Remove(filler))
	release()
	p.See("h1", "was stalled for")
	agent.Await("history works again")
}
