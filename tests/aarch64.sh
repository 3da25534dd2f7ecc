#!/usr/bin/env bash
# Usage: tests/aarch64.sh [ARGUMENTS OF meson test...]
#
# Cross-compiles devbuf for 64-bit Arm in $BUILD_DIR (by default build-aarch64/), and runs the tests of the core, the
# pool, the cpu plugin and the weights library under qemu. It finds what depends on x86-64's types, alignment or
# instructions. It cannot find a missing memory barrier, since qemu keeps the host's ordering.
BUILD_DIR=${BUILD_DIR:-$(dirname "$0")/../build-aarch64}
# shellcheck source=tools/common.sh
. "$(dirname "$0")/../tools/common.sh"
# shellcheck source=tools/gpu-check/packages.sh
. tools/gpu-check/packages.sh

[[ ${1-} != --help ]] || { print_help && exit; }

need_build_tools g++-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
# The machine has no Arm builds of cmocka, Jansson and RapidJSON, so they are built from their wraps.
prepare_packages
build --cross-file tools/aarch64.ini -Dwerror=true -Ddebug=false -Dtests=enabled -Dcli=enabled -Dweights=enabled \
    -Dvulkan=disabled

# Three kinds of test are left out. qemu does work for each page of a reservation, so those that reserve hundreds of
# gigabytes would take many minutes. It refuses mincore on pages that cannot be read, which cpu-mappings depends on.
# And a program under it cannot start another Arm program, such as the devbuf command.
left_out='^(ranges-|cpu-mappings|weights-command|weights-hold)'
mapfile -t tests < <(test_names | grep -E ' (core|pool|cpu|weights)$' | grep -vE "$left_out" | cut -d ' ' -f 1)
((${#tests[@]})) || die "The build has none of the tests"
run_tests --timeout-multiplier 5 "$@" "${tests[@]}"
