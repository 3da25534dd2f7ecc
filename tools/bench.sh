#!/usr/bin/env bash
# Usage: tools/bench.sh [--peers] [ARGUMENTS OF meson test...]
#
# Builds devbuf in $BUILD_DIR (by default build/) and runs its benchmarks, one at a time. Use a quiet machine.
# Some compare with release 0.1, which is built once from git's history, unless $DEVBUF_BASELINE_BUILD names a build.
#
# --peers runs the comparisons with Run:ai's model streamer, fastsafetensors, safetensors and NIXL instead. It installs
# them, with PyTorch's CPU build, in the cache folder, and runs them in a network namespace that has only loopback.
#
#   tools/bench.sh --suite pool
#   tools/bench.sh --peers runai-cold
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

# PyTorch comes from conda-forge, because pip would bring several gigabytes of CUDA libraries with it. NIXL has no
# separate CPU build: this one runs without CUDA.
need_peers() {
    local prefix=$cache_dir/peers
    need_environment "$prefix" python=3.12 pytorch-cpu=2.13.0 numpy=2.5.4 pip
    "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action=ignore --no-deps \
        runai-model-streamer==0.18.0 humanize==4.17.0 fastsafetensors==0.5.0 safetensors==0.8.0 nixl-cu12==1.5.2
}

need_test_tools
if [[ ${1-} == --peers ]]; then
    shift
    need_peers
    suites=(--suite peers)
else
    need_umf
    [[ ${DEVBUF_BASELINE_BUILD-} ]] || need_first_release
    suites=(--no-suite peers)
fi

build -Dtests=enabled
meson test -C "$build_dir" --no-rebuild --benchmark --verbose "${suites[@]}" "$@"
