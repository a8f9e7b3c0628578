package runtimes

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/internal/rig"
)

// Each command is a real process in a made-up project. Every script there prints its pid, and waits.
func TestNames(t *testing.T) {
	const js = "console.log('pid', process.pid); setInterval(() => {}, 1e6);"
	const py = "import os, time\nprint('pid', os.getpid())\ntime.sleep(100)\n"
	root := filepath.Join(t.TempDir(), "checkout")
	for name, text := range map[string]string{
		"js/package.json":                  "\uFEFF" + `{"name": "@acme/shop", "token": "hunter2"}`,
		"js/dist/package.json":             `{"type": "commonjs"}`,
		"js/dist/server.js":                js,
		"js/billing.js":                    js,
		"js/leaves.js":                     "process.chdir('/');" + js,
		"js/next.cjs":                      "process.title = 'next-server (v15.0.0)';" + js,
		"js/forks.js":                      "require('child_process').fork('node_modules/pool/child.js')",
		"js/node_modules/pool/child.js":    js,
		"js/node_modules/.bin/ts-node":     js,
		"js/node_modules/.bin/next":        js,
		"js/node_modules/pm2/Container.js": js,
		"billing/server.js":                js,
		"bare/src/index.js":                "process.chdir('/');" + js,
		"py/pyproject.toml":                "a=" + strings.Repeat("{a=", 1e5) + "\r\n[tool.x]\r\nname = 'other'\r\n[project] # ours\r\n name='orders'\r\n",
		"py/main.py":                       py,
		"py/bin/uvicorn":                   py,
		"py/uvicorn.py":                    py,
		"py/quotes/api.py":                 "",
		"py/bin/gunicorn":                  "import multiprocessing, os, time\ndef work():\n print('pid', os.getpid())\n time.sleep(100)\nif __name__ == '__main__':\n multiprocessing.get_context('spawn').Process(target=work).start()\n",
	} {
		file := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}

	for command, want := range map[string]string{
		"cd js; node billing.js":                                        "billing",
		"cd js; node dist/server.js":                                    "@acme/shop",
		"cd js; node dist/server":                                       "@acme/shop",
		"cd bare; node src/index.js":                                    "bare",
		"cd js; node node_modules/.bin/ts-node -r leaves.js billing.js": "billing",
		"cd js; node node_modules/.bin/ts-node dist/server.js":          "@acme/shop",
		"cd js; node node_modules/.bin/next start":                      "@acme/shop",
		"cd js; node next.cjs                    ":                      "@acme/shop",
		"cd js; node forks.js":                                          "forks",
		"cd js; name=mailer pm_exec_path=/a.js node billing.js":         "mailer",
		`cd js; pm2_env='{"name":"mailer","pm_exec_path":"/a.js"}' node node_modules/pm2/Container.js`:                            "mailer",
		`cd js; pm2_env='{"name":"mailer","pm_exec_path":"/a.js","OTEL_SERVICE_NAME":"mail"}' node node_modules/pm2/Container.js`: "mail",
		"cd js; name=hunter2 node billing.js": "billing",
		"cd py; python3 -m main":              "orders",
		"cd js/dist; node -e \"require('child_process').spawn('node', ['server.js'], {cwd: '../../billing', stdio: 'inherit'})\"": "billing",
		"cd py; python3 main.py": "orders",
		"cd py; python3 bin/uvicorn --header key:hunter2 --reload quotes.api:app":       "quotes.api:app",
		"cd py; python3 -m uvicorn --port=80 'installed.api:make(\"hunter2\")'":         "installed.api:make",
		"cd py; python3 bin/uvicorn main:app":                                           "orders/main:app",
		"cd py; python3 bin/uvicorn --header key:hunter2":                               "orders",
		"cd py; python3 bin/gunicorn quotes.api:app":                                    "quotes.api:app",
		"cd py; exec -a 'gunicorn: worker [quotes.api:app]' " + rig.Python + " main.py": "quotes.api:app",
	} {
		cmd := rig.Command("bash", "-c", strings.Replace(command, "python3 ", rig.Python+" ", strings.Count(command, "; python3 ")))
		cmd.Dir = root
		pid, _ := strconv.Atoi(rig.Start(t, cmd).Await("pid "))
		if got := Identify(proc.Process{PID: pid}, "unread"); got.Service != want {
			t.Errorf("%s: %q, want %q", command, got.Service, want)
		}
	}
}
