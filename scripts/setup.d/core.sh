# shellcheck shell=bash disable=SC2154 # scripts/setup sets $tools
# The linters, the BPF compiler, and the programs that the agent is tested on.
apt_install gcc g++ libc6-dev shellcheck util-linux procps redis-server libuv1-dev python3 python3-uvloop postgresql
command -v node >/dev/null || apt_install nodejs
command -v npm >/dev/null || apt_install npm
go_install github.com/golangci/golangci-lint/v2/cmd/golangci-lint v2.15.0
conda_install ruff 'ruff=0.16'
ln -sf ../ruff/bin/ruff "$tools/bin/"

# One version of clang, so that the objects come out the same on every machine.
if ! apt_install clang-14 llvm-14; then
  conda_install clang 'clang=14.0.6' 'llvm-tools=14.0.6'
  ln -sf ../clang/bin/clang-14 "$tools/bin/"
  ln -sf ../clang/bin/llvm-strip "$tools/bin/llvm-strip-14"
fi
