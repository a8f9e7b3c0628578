# shellcheck shell=bash
# Every version of Node.js and CPython whose stacks are read, and compilers for native test programs.
apt_install gcc g++ binutils musl-tools libuv1-dev python3 python3-uvloop redis-server
for version in 20 22 24 26; do
  conda_install "node$version" "nodejs=$version"
done
for version in 3.12 3.13 3.14; do
  conda_install "python$version" "python=$version" uvloop
done
