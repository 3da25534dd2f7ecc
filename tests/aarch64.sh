#!/usr/bin/env bash
# Usage: tests/aarch64.sh [ARGUMENTS OF meson test...]
#
# Cross-compiles devbuf for 64-bit Arm in $BUILD_DIR (by default build-aarch64/), and runs the tests of the core, the pool
# and the cpu plugin under qemu. It finds what depends on x86-64's types, alignment or instructions. It cannot find a
# missing memory barrier, since qemu keeps the host's ordering.
BUILD_DIR=${BUILD_DIR:-$(dirname "$0")/../build-aarch64}
# shellcheck source=tools/common.sh
. "$(dirname "$0")/../tools/common.sh"
# shellcheck source=tools/gpu-check/packages.sh
. tools/gpu-check/packages.sh

[[ ${1-} != --help ]] || { print_help && exit; }

need_build_tools g++-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
# The machine has no Arm builds of cmocka, Jansson and RapidJSON, so they are built from their wraps.
prepare_packages
build --cross-file tools/aarch64.ini -Dwerror=true -Ddebug=false -Dtests=enabled -Dcli=enabled -Dweights=enabled
run_tests --suite core --suite pool --suite cpu --timeout-multiplier 5 "$@"
