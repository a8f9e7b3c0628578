# The BPF tool chain, the linters, and the programs that the agent is tested on.
apt_install gcc g++ libc6-dev clang llvm libbpf-dev shellcheck util-linux \
  redis-server libuv1-dev python3 python3-uvloop postgresql nginx-light
command -v node >/dev/null || apt_install nodejs
command -v npm >/dev/null || apt_install npm
go_install github.com/golangci/golangci-lint/v2/cmd/golangci-lint v2.15.0
