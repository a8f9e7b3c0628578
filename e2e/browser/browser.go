// Package browser drives the dashboard in headless Chromium, for tests and benchmarks.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// patience is how long anything is waited for.
const patience = 30 * time.Second

// Page is the one tab of a browser with an empty profile. Its methods call fail when they do.
type Page struct {
	ctx  context.Context
	fail func(...any)
	// Close ends the browser.
	Close func()

	mu         sync.Mutex
	complaints []string
	requests   []*network.Request
}

// Open starts the Chromium on PATH. It can resolve no name, so it reaches nothing but IP addresses.
func Open(fail func(...any)) *Page {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.WindowSize(1440, 1000),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	p := &Page{fail: fail}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator, chromedp.WithListener(p.note))
	p.ctx, p.Close = ctx, func() {
		_ = chromedp.Cancel(ctx) // what does not end by itself is killed below
		cancel()
		stop()
	}
	if err := chromedp.Do(ctx); err != nil {
		p.Close()
		fail("start Chromium (scripts/setup installs it): ", err)
	}
	return p
}

func (p *Page) note(event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		details, _ := json.Marshal(e.ExceptionDetails.Exception)
		p.complaints = append(p.complaints, fmt.Sprint(e.ExceptionDetails.Text, " ", string(details)))
	case *log.EventEntryAdded:
		if e.Entry.Level == "error" && e.Entry.Source != "network" {
			p.complaints = append(p.complaints, e.Entry.Text)
		}
	case *network.EventRequestWillBeSent:
		p.requests = append(p.requests, e.Request)
	}
}

// Complaints returns the uncaught exceptions and the breaches of the security policy so far.
func (p *Page) Complaints() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.complaints)
}

// Requests returns every request that the page has made.
func (p *Page) Requests() []*network.Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// Do runs actions.
func (p *Page) Do(actions ...chromedp.Action[chromedp.Void]) { Run(p, chromedp.Steps(actions...)) }

// Run runs an action and returns its result.
func Run[T any](p *Page, action chromedp.Action[T]) T {
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		p.fail(err)
	}
	return result
}

// Eval returns the value of a JavaScript expression, awaited if it is a promise. Each %s in it
// stands for an argument, as JSON.
func Eval[T any](p *Page, expression string, arguments ...any) T {
	quoted := make([]any, len(arguments))
	for i, argument := range arguments {
		quoted[i], _ = json.Marshal(argument)
	}
	return Run(p, chromedp.Evaluate[T](fmt.Sprintf(expression, quoted...), chromedp.EvalAwaitPromise))
}

// Visit loads a URL afresh, even if only its fragment is new.
func (p *Page) Visit(url string) { p.Do(chromedp.Navigate("about:blank"), chromedp.Navigate(url)) }

// Until waits for an expression, written as for [Eval], to be true.
func (p *Page) Until(expression string, arguments ...any) {
	for deadline := time.Now().Add(patience); !Eval[bool](p, "!!("+expression+")", arguments...); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.fail("gave up waiting for ", expression, arguments, "\n", p.Complaints(), "\n", Eval[string](p, `location.hash + '\n' + document.body.innerText`))
		}
	}
}

const find = `[...document.querySelectorAll(%s)].find((e) => e.checkVisibility() && e.textContent.includes(%s))`

// See waits for a visible element that matches a selector and holds a text.
func (p *Page) See(selector, text string) { p.Until(find, selector, text) }

// Click clicks such an element with the mouse. The page is live, so if something else has moved
// under the pointer by then, that click is swallowed and it aims again.
func (p *Page) Click(selector, text string) {
	for hit := false; !hit; hit = Eval[bool](p, `window.hit`) {
		p.See(selector, text)
		at := Eval[[]float64](p, `((e, selector, text) => {
			window.hit = false;
			window.aim?.abort();
			window.aim = new AbortController();
			addEventListener('click', (click) => {
				window.hit = !!click.target.closest(selector)?.textContent.includes(text);
				if (!window.hit) click.preventDefault(), click.stopPropagation();
			}, { capture: true, once: true, signal: window.aim.signal });
			e?.scrollIntoView({ block: 'center' });
			const box = e?.getClientRects()[0] ?? new DOMRect();
			return [box.x + box.width / 2, box.y + box.height / 2];
		})(`+find+`, %[1]s, %[2]s)`, selector, text)
		p.Do(chromedp.MouseClickXY(at[0], at[1]))
	}
}
