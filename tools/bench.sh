#!/usr/bin/env bash
# Usage: tools/bench.sh [ARGUMENTS OF meson test...]
#
# Builds devbuf in $BUILD_DIR (by default build/) and runs its benchmarks, one at a time. Use a quiet machine.
# Some compare with release 0.1, which is built once from git's history, unless $DEVBUF_BASELINE_BUILD names a build.
#
#   tools/bench.sh --suite pool
# shellcheck source=tools/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=tests/support/releases.sh
. tests/support/releases.sh

[[ ${1-} != --help ]] || { print_help && exit; }

need_umf() {
    if [[ -e $cache_dir/umf/include/umf.h ]]; then
        say "Comparing with the oneAPI UMF in $cache_dir/umf"
    elif command -v micromamba >/dev/null; then
        say "Installing oneAPI UMF, a baseline for the pool, from conda-forge in $cache_dir/umf"
        micromamba create --quiet --yes --prefix "$cache_dir/umf" --override-channels --channel conda-forge umf=1 ||
            say "Going on without UMF"
    else
        say "Going on without oneAPI UMF, an optional baseline for the pool that is installed with micromamba"
    fi
}

# It is built with Meson's default optimisation for the project, as $build_dir is.
need_first_release() {
    local folder=$cache_dir/release-${releases[0]} log
    if [[ ! -e $folder/is-built ]]; then
        say "Building release 0.1, a baseline, in $folder"
        need_packages git
        rm -rf "$folder"
        if ! log=$(build_release "${releases[0]}" "$folder" -Dauto_features=disabled -Dweights=enabled 2>&1); then
            say "Going on without release 0.1: $(tail -n 5 <<<"$log")"
            return
        fi
        touch "$folder/is-built"
    fi
    export DEVBUF_BASELINE_BUILD=$folder/build
}

need_test_tools
need_umf
[[ ${DEVBUF_BASELINE_BUILD-} ]] || need_first_release

build -Dtests=enabled
meson test -C "$build_dir" --no-rebuild --benchmark --verbose "$@"
