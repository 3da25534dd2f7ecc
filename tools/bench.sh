#!/usr/bin/env bash
# Usage: tools/bench.sh [ARGUMENTS OF meson test...]
#
# Builds devbuf in $BUILD_DIR (by default build/) and runs its benchmarks, one at a time. Use a quiet machine.
#
#   tools/bench.sh --suite pool
# shellcheck source=tools/common.sh
. "$(dirname "$0")/common.sh"

[[ ${1-} != --help ]] || { print_help && exit; }

need_test_tools
if [[ -e $cache_dir/umf/include/umf.h ]]; then
    say "Comparing with the oneAPI UMF in $cache_dir/umf"
elif command -v micromamba >/dev/null; then
    say "Installing oneAPI UMF, a baseline for the pool, from conda-forge in $cache_dir/umf"
    micromamba create --quiet --yes --prefix "$cache_dir/umf" --override-channels --channel conda-forge umf=1 ||
        say "Going on without UMF"
else
    say "Going on without oneAPI UMF, an optional baseline for the pool that is installed with micromamba"
fi

build -Dtests=enabled
meson test -C "$build_dir" --no-rebuild --benchmark --verbose "$@"
