#!/usr/bin/env bash
# Lints the Go, shell and Python, and builds for the other architecture.
set -euo pipefail
golangci-lint run --allow-parallel-runners --build-tags guest ./...
(cd bench && golangci-lint run --allow-parallel-runners ./...)
CGO_ENABLED=0 GOARCH=arm64 go build -trimpath ./...

sources() { find . \( -name .git -o -name node_modules -o -name dist \) -prune -o -type f "$@" -print0; }
sources | xargs -0 grep -lZE '^#(!.*sh$| shellcheck shell=)' | xargs -0 shellcheck --external-sources
sources -name '*.py' | xargs -0 ruff check --quiet --no-cache
