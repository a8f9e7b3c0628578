#!/usr/bin/env bash
# Lints the dashboard, and checks that its copy of uPlot is the one that package-lock.json pins.
# With --write, it makes that copy.
set -euo pipefail
cd dashboard
[ node_modules/.package-lock.json -nt package-lock.json ] || npm ci --no-audit --no-fund --ignore-scripts --loglevel=error

for file in dist/uPlot.iife.min.js dist/uPlot.min.css LICENSE; do
  [ "${1:-}" != --write ] || cp "node_modules/uplot/$file" static/vendor/
  cmp "node_modules/uplot/$file" "static/vendor/${file##*/}" || {
    echo "dashboard/static/vendor is out of date; run scripts/check.d/web.sh --write" >&2
    exit 1
  }
done
if grep -q '"resolved"' package-lock.json; then
  echo "dashboard/package-lock.json names a registry; run npm install in dashboard, where .npmrc leaves it out" >&2
  exit 1
fi
npx --no-install tsc
npx --no-install eslint .
