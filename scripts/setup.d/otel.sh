# shellcheck shell=bash disable=SC2154 # scripts/setup sets $tools
# The back ends that e2e/telemetry sends to: Prometheus, an OpenTelemetry Collector and Jaeger.
apt_install iproute2

# Prometheus is unpacked rather than installed, since its package starts a server on every interface.
install_prometheus() (
  [ ! -x "$tools/prometheus/usr/bin/promtool" ] || return 0
  mkdir -p "$tools/prometheus"
  cd "$tools/prometheus" || return
  as_root apt-get -qq -o DPkg::Lock::Timeout=300 update
  apt-get -qq download prometheus
  # Later releases of Debian ship promtool apart.
  if apt-cache depends prometheus | grep -q promtool; then apt-get -qq download promtool; fi
  for package in ./*.deb; do dpkg-deb -x "$package" . && rm "$package"; done
)

build_backends() (
  cd e2e/telemetry/testdata/backends || return
  version=$(cat go.mod otelcol/main.go | sha256sum)
  [ "$(cat "$tools/backends/.version" 2>/dev/null)" != "$version" ] || return 0
  # Half of Jaeger is a client for Elasticsearch, which the tests never run: leave it unoptimized.
  GOWORK=off go build -buildvcs=false -gcflags='github.com/elastic/...=-N -l -dwarf=false' -ldflags='-s -w' \
    -o "$tools/backends/" ./otelcol github.com/jaegertracing/jaeger/cmd/all-in-one
  echo "$version" >"$tools/backends/.version"
)

install_prometheus
build_backends
