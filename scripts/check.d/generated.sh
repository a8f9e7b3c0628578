#!/usr/bin/env bash
# Fails if the committed BPF objects are not what their sources compile to.
set -euo pipefail
digest() { find probes -name '*_bpfel.*' -print0 | sort -z | xargs -0 sha256sum; }
before=$(digest)
go generate ./probes/...
diff <(echo "$before") <(digest) || {
  echo "These were out of date, and have been generated anew: commit them." >&2
  exit 1
}
