#!/usr/bin/env bash
# Usage: isolated.sh BENCHMARK [ARGUMENTS...]
#
# Runs a benchmark against other projects in a network namespace that has only loopback. Their packages bring clients
# for etcd, telemetry and cloud storage, and none of those can reach anything from there.
set -euo pipefail

skip() {
    echo "skipped: $*"
    exit 77
}

peers_bin=${XDG_CACHE_HOME:-$HOME/.cache}/devbuf/peers/bin
[[ -x $peers_bin/python ]] || skip "the peers are not installed; run tools/bench.sh --peers"
isolate=(unshare --map-root-user --net)
"${isolate[@]}" ip link set lo up || skip "cannot make a network namespace, which needs unshare, ip and user namespaces"

export PATH=$peers_bin:$PATH PYTHONDONTWRITEBYTECODE=1
exec "${isolate[@]}" sh -c 'ip link set lo up && exec "$@"' sh "$@"
