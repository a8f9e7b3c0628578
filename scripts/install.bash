# shellcheck shell=bash
# Ways to install a program, shared by the scripts in this folder.

# Programs that do not come from the distribution live here, outside the checkout.
tools=${XDG_CACHE_HOME:-$HOME/.cache}/loopscope/tools
export PATH=$tools/bin:$PATH

sudo=()
[ "$(id -u)" = 0 ] || sudo=(sudo --preserve-env env "PATH=$PATH" "HOME=$HOME")
as_root() { "${sudo[@]}" "$@"; }

# apt_install PACKAGE...
apt_install() {
  local package missing=()
  for package; do
    [ "$(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  as_root "${apt[@]}" update
  as_root "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}

# conda_install NAME SPEC... makes $tools/NAME from conda-forge's packages.
conda_install() {
  local prefix=$tools/$1
  shift
  [ "$(cat "$prefix/.specs" 2>/dev/null)" != "$*" ] || return 0
  command -v micromamba >/dev/null || apt_install micromamba || {
    echo "The tests need micromamba on PATH, for versions of Node.js, Python and libuv that this distribution lacks." >&2
    return 1
  }
  rm -rf "$prefix"
  micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$@"
  echo "$*" >"$prefix/.specs"
}

# go_install PACKAGE VERSION builds a Go program into $tools/bin.
go_install() {
  go version -m "$tools/bin/${1##*/}" 2>/dev/null | grep -qE "^\smod\s\S+\s$2\s" ||
    GOBIN=$tools/bin go install "$1@$2"
}
