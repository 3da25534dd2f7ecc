#!/usr/bin/env bash
# Usage: under_oclgrind.sh [--expect TEXT] [--preload LIBRARY] COMMAND...
#
# Runs the command on Oclgrind's simulated device. Oclgrind exits with 0 whatever it finds, so any report of its
# fails the run here. With --expect, the run passes only if it is failed for a report that holds TEXT.
# With --preload, the library comes before Oclgrind's.
set -euo pipefail

if [[ $1 == --expect ]]; then
    if output=$("$0" "${@:3}" 2>&1); then
        echo "Oclgrind reported nothing" >&2
        exit 1
    fi
    echo "$output"
    grep -qF -- "$2" <<<"$output"
    exit
fi

if [[ $1 == --preload ]]; then
    # By its name alone, since LD_PRELOAD cannot hold a path with a space.
    # shellcheck disable=SC2016 # expanded inside Oclgrind's launcher, which sets both variables
    set -- sh -c 'LD_LIBRARY_PATH=${0%/*}:$LD_LIBRARY_PATH LD_PRELOAD=${0##*/}:$LD_PRELOAD exec "$@"' "${@:2}"
fi

# Oclgrind's library is preloaded, so it comes before the sanitizer's.
export ASAN_OPTIONS="verify_asan_link_order=0:${ASAN_OPTIONS-}"

# The log is a pipe because each new context would empty a file. Reports of API errors go to standard error instead.
errors=$(mktemp)
trap 'rm -f "$errors"' EXIT
status=0
{ reports=$(oclgrind --check-api --num-threads 1 --log /dev/fd/3 "$@" 3>&1 >&4 2>"$errors") || status=$?; } 4>&1
cat "$errors" - <<<"$reports" >&2
if [[ -n $reports ]] || grep -qE 'Oclgrind[: ]|OCLGRIND' "$errors"; then
    exit 1
fi
exit "$status"
