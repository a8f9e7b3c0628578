# shellcheck shell=bash
# The loop's differential test and benchmarks compile small C programs against this libuv.
apt_install gcc libc6-dev
conda_install libuv 'libuv=1.52'
