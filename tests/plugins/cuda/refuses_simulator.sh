#!/usr/bin/env bash
# Usage: refuses_simulator.sh GPU_CHECK BENCHMARK
# With the simulator as the driver, neither may report a result.
set -eux
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

status=0
OUT=$folder/out BUILD_DIR=$folder/build "$1" >"$folder/said" 2>&1 || status=$?
((status == 1))
grep 'is the simulated driver' "$folder/said"
[[ ! -e $folder/out && ! -e $folder/build ]]

status=0
"$2" >"$folder/said" || status=$?
((status == 77))
[[ $(<"$folder/said") == 'skipped: there is no real GPU' ]]
