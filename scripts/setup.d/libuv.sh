# shellcheck shell=bash
# Debian's libuv is the stripped and old one, and the arm64 build is only decoded, never run.
apt_install libuv1-dev python3-uvloop iproute2 gdb strace
conda_install libuv-arm64 --platform linux-aarch64 --no-deps 'libuv=1.52'
