package node

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/proc"
)

var syntax = &proc.ScriptSyntax{
	Inline: regexp.MustCompile(`^(-|-e|-p|-pe|--eval|--print|--run)(=|$)`),
	Valued: regexp.MustCompile(`^(-r|-C|--(require|import|conditions|title|env-file.*|.*loader|.*-(dir|directory|config|config-file|path|name|blob)|tls-keylog|redirect-warnings))$`),
	Ending: regexp.MustCompile(`\.[cm]?[jt]s$`), Implied: ".js",
	Manifest: "package.json",
	ProjectName: func(manifest []byte) string {
		var fields struct{ Name string }
		_ = json.Unmarshal(bytes.TrimPrefix(manifest, []byte("\uFEFF")), &fields) // what cannot be read has no name
		return fields.Name
	},
}

// launcher matches the scripts and the titles of programs that run the user's code in their own process.
var launcher = regexp.MustCompile(`(^|/)(ts-node(-\w+)?|_?babel-node|vite-node|jiti|next|next-server|remix-serve|react-router-serve|fastify|nuxi|nuxt)(\.[cm]?js|/dist/[\w/-]+(\.js)?)?$`)

// Name knows pm2, launchers such as ts-node and next, and the workers that packages fork.
func (r *runtime) Name(l *proc.Launch) proc.Names {
	script, _ := syntax.Find(l.Arguments, l.Exists)
	file, _ := l.Locate(script)
	app, underPM2 := pm2App(l)
	installed := strings.Contains(file, "/node_modules/") || strings.Contains(file, "/bin/")
	switch {
	case underPM2 && (script == "" || installed): // pm2's own script, or the title that it gives
		return app
	case underPM2:
		return proc.Names{Service: app.Service, Script: file}
	case script == "" && launcher.MatchString(l.Title()):
		return proc.Names{Service: syntax.Project(l, l.Folder())}
	case script == "":
		return proc.Names{}
	case installed && launcher.MatchString(script):
		isScript := func(name string) bool { return syntax.Ending.MatchString(name) && l.Exists(name) }
		script, _ = syntax.Find(l.Arguments[slices.Index(l.Arguments, script):], isScript)
		if script == "" {
			return proc.Names{Service: cmp.Or(syntax.Project(l, l.Folder()), syntax.Service(l, file)), Script: file}
		}
		file, _ = l.Locate(script)
	case installed && l.Getenv("NODE_CHANNEL_FD") != "":
		if parent := l.Parent(); parent != nil {
			return proc.Names{Service: cmp.Or(r.Name(parent).Service, parent.Title()), Script: file}
		}
	}
	return proc.Names{Service: syntax.Service(l, file), Script: file}
}

// pm2App reports false unless pm2 started the process. In cluster mode all of an app's variables
// are JSON in one. An app's own children inherit them, so they have its name too.
func pm2App(l *proc.Launch) (proc.Names, bool) {
	getenv := l.Getenv
	var settings map[string]json.RawMessage
	if err := json.Unmarshal([]byte(l.Getenv("pm2_env")), &settings); err == nil {
		getenv = func(name string) (value string) {
			_ = json.Unmarshal(settings[name], &value) // what is missing or no text is empty
			return value
		}
	}
	script := getenv("pm_exec_path")
	return proc.Names{Service: cmp.Or(proc.DeclaredService(getenv), getenv("name")), Script: script}, script != ""
}
