# shellcheck shell=bash disable=SC2154 # scripts/setup sets $tools
# The test runners that --fail-on-stall is tested with. Their versions are in the suites' package-lock.json.
conda_install pytest 'python=3.13' 'pytest=9' 'pytest-asyncio=1.4.0'
conda_install node24 'nodejs=24'

install_runners() (
  suites=$PWD/e2e/testdata/suites
  ! cmp -s "$suites/package-lock.json" "$tools/runners/.installed" || return 0
  mkdir -p "$tools/runners"
  cd "$tools/runners" || return
  cp "$suites/package.json" "$suites/package-lock.json" .
  PATH=$tools/node24/bin:$PATH npm ci --no-audit --no-fund --ignore-scripts --loglevel=error
  cp package-lock.json .installed
)

install_runners
