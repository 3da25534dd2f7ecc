#!/usr/bin/env bash
# Usage: refuses_simulator.sh GPU_CHECK BENCHMARK
# With the simulator as the driver, neither may report a result. The check also refuses to start without what it needs.
set -eux
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

status=0
OUT=$folder/out BUILD_DIR=$folder/build "$1" >"$folder/said" 2>&1 || status=$?
((status == 1))
grep 'is the simulated driver' "$folder/said"
[[ ! -e $folder/out && ! -e $folder/build ]]

# A wrong name and a missing archive are reported before anything is built.
status=0
BUILD_DIR=$folder/build "$1" --rehearse saftey >"$folder/said" 2>&1 || status=$?
((status == 1))
grep "no step 'saftey'.* safety " "$folder/said"

mkdir -p "$folder/copy/subprojects/packagecache"
cp -r "$(dirname "$1")" "$folder/copy/tools"
cp "$(dirname "$1")"/../subprojects/*.wrap "$folder/copy/subprojects"
echo 'cut short' >"$folder/copy/subprojects/packagecache/cmocka-1.1.5.tar.xz"
status=0
BUILD_DIR=$folder/build "$folder/copy/tools/gpu-check.sh" --rehearse >"$folder/said" 2>&1 || status=$?
((status == 1))
grep 'Missing: .*cmocka-1.1.5.tar.xz; jansson.*--prepare' "$folder/said"
[[ ! -e $folder/build ]]

status=0
"$2" >"$folder/said" || status=$?
((status == 77))
[[ $(<"$folder/said") == 'skipped: there is no real GPU' ]]
