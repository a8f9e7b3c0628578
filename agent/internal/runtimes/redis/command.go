package redis

import (
	"regexp"
	"slices"
	"strings"

	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/internal/blame"
)

// Interpret adds the command that the server is carrying out: a script, and not what that calls.
func (r *runtime) Interpret(s *unwind.Sample, seen blame.Activity) blame.Activity {
	seen = r.Runtime.Interpret(s, seen)
	for i, f := range slices.Backward(s.Native) {
		if f.Symbol == "call" && i > 0 {
			seen.Command = commandOf(s.Native[i-1].Symbol)
			break
		}
	}
	return seen
}

var (
	// commandFunction matches the function of one command, or of one and its variants.
	commandFunction = regexp.MustCompile(`^([a-z]+)(Command|GenericCommand|CommandGeneric)$`)
	// shared are the functions that several commands jump to, leaving no frame of their own.
	shared = map[string]string{
		"sunionDiffGenericCommand":      "SUNION or SDIFF",
		"zunionInterDiffGenericCommand": "ZUNION, ZINTER or ZDIFF",
		"genericHgetallCommand":         "HGETALL, HKEYS or HVALS",
		"sinterGenericCommand":          "SINTER or SMEMBERS",
		"pushGenericCommand":            "LPUSH or RPUSH",
		"popGenericCommand":             "LPOP or RPOP",
		"delGenericCommand":             "DEL or UNLINK",
		"scanGenericCommand":            "SCAN, HSCAN, SSCAN or ZSCAN",
	}
)

// commandOf returns nothing for a function that does not tell.
func commandOf(function string) string {
	if match := commandFunction.FindStringSubmatch(function); match != nil && shared[function] == "" {
		return strings.ToUpper(match[1])
	}
	return shared[function]
}
