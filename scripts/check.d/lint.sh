#!/usr/bin/env bash
# Lints the Go, shell and Python, and builds for the other architecture.
set -euo pipefail
for module in . e2e bench; do
  (cd "$module" && golangci-lint run --allow-parallel-runners --build-tags guest ./...)
done
CGO_ENABLED=0 GOARCH=arm64 go build -trimpath ./...

sources() { find . \( -name .git -o -name node_modules -o -name dist \) -prune -o -type f "$@" -print0; }
sources | xargs -0 grep -lZE '^#(!.*sh$| shellcheck shell=)' | xargs -0 shellcheck --external-sources
sources -name '*.py' | xargs -0 ruff check --quiet --no-cache
