# shellcheck shell=bash disable=SC2154 # scripts/setup sets $tools
# The web frameworks whose stacks e2e/stacks reads, and a Next.js service built with each of its bundlers.
conda_install fastapi python=3.13 fastapi-core=0.136 uvicorn=0.54
conda_install node22 nodejs=22

build_services() (
  cd e2e/stacks/testdata/services || return
  version=$(find . -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
  [ "$(cat "$tools/services/.version" 2>/dev/null)" != "$version" ] || return 0
  rm -rf "$tools/services"
  cp -r . "$tools/services"
  cd "$tools/services" || return
  export PATH=$tools/node22/bin:$PATH NEXT_TELEMETRY_DISABLED=1
  npm ci --no-audit --no-fund --ignore-scripts --loglevel=error
  for bundler in turbopack webpack; do
    BUNDLER=$bundler node_modules/.bin/next build "--$bundler" >/dev/null
  done
  echo "$version" >.version
)

build_services
