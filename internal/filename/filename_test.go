package filename

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestSecretsAreRemoved(t *testing.T) {
	for name, want := range map[string]string{
		"https://user:secret@host/app.js?token=secret#secret": "https://host/app.js",
		"https://secret@host:8443/app#secret":                 "https://host:8443/app",
		"https://user:se/c?r#e@t@host/app.js":                 "https://host/app.js",
		"https://host?mail=secret@secret":                     "https://host",
		"//user:secret@host/app?secret":                       "//host/app",
		"/build/https:/user:secret@host/app.c?secret":         "/build/https:/host/app.c",
		"webpack://shop/https://user:secret@host/a?secret":    "webpack://shop/https://host/a",
		"virtual:entry?secret":                                "virtual:entry",
		"app.js?secret":                                       "app.js",
		"/static/app.js#secret/x":                             "/static/app.js",
		"/bundle?token=secret/x":                              "/bundle",
		"DATA:text/javascript,secret":                         "data:",
		"<data:text/x-python;base64,secret>":                  "data:",
		"data:," + strings.Repeat("secret", MaxRead):          "data:",
		"https://u:" + strings.Repeat("secret", MaxRead):      Cut,
		"https://h/a?" + strings.Repeat("secret", 1000):       "https://h/a",
	} {
		if got := Clean(name); got != want {
			t.Errorf("%.80q gave %.80q, want %q", name, got, want)
		}
	}
}

func TestOrdinaryNamesAreKept(t *testing.T) {
	for _, name := range []string{
		"", "/src/c#/app.js", "/why?/app.js", "/app/node_modules/@scope/a@1/index.js", "node:internal/timers", "<frozen runpy>",
		"webpack://@scope/shop/./a.ts", "webpack:///a@1/b.ts", "http://host:8080/@vite/client", "http://[::1]:80/@fs/a.js",
		"/srv/data:old/app.js", "/" + strings.Repeat("x", MaxShown-1),
	} {
		if got := Clean(name); got != name {
			t.Errorf("%q gave %q", name, got)
		}
	}
}

func TestLongPathsKeepTheirTail(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		name := "/"
		for size := MaxShown + r.IntN(3000); len(name) <= size; {
			name += []string{"a", "é", "數", "𠀀", "/x"}[r.IntN(5)]
		}
		got := Clean(name)
		tail, marked := strings.CutPrefix(got, Cut)
		if !marked || !strings.HasSuffix(name, tail) || len(got) > MaxShown || len(got) <= MaxShown-utf8.UTFMax {
			t.Fatalf("%q gave %q", name, got)
		}
	}
}

func FuzzClean(f *testing.F) {
	f.Add("https://user:password@host/app.js?token#part")
	f.Fuzz(func(t *testing.T, name string) {
		if got := Clean(name); len(got) > MaxShown || !utf8.ValidString(got) {
			t.Errorf("got %q", got)
		}
		if got := Clean("https://user:\x00@host/" + strings.ReplaceAll(name, "\x00", "") + "/?\x00"); strings.Contains(got, "\x00") {
			t.Errorf("got %q", got)
		}
	})
}
