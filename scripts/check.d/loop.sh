#!/bin/bash
# The embedded loop builds for the other systems that it names, and links no more than it promises.
set -euo pipefail

for target in darwin/arm64 freebsd/amd64 illumos/amd64; do
  GOOS=${target%/*} GOARCH=${target#*/} CGO_ENABLED=0 go build ./loop/...
done

if go list -deps -f '{{if not .Standard}}{{.ImportPath}}{{end}}' ./loop |
  grep -vE '^(golang.org/x/sys/unix|github.com/loopscope/loopscope/(instrument|internal/(record|episode|blame|budget|filename)|loop(/.*)?))$'; then
  echo "package loop must not depend on these" >&2
  exit 1
fi
