# shellcheck shell=bash
# What the scripts share: getting what a build needs, and building. Sourcing it moves to the project's root.
set -euo pipefail

script_file=$(realpath "$0")
build_dir=${BUILD_DIR:+$(realpath -m "$BUILD_DIR")}
cd "$(dirname "${BASH_SOURCE[0]}")/.."
build_dir=${build_dir:-$PWD/build}
cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/devbuf
cuda_header_dir=$cache_dir/cuda/nvidia/cu13/include

say() {
    printf '== %s\n' "$*" >&2
}

die() {
    say "$*"
    exit 1
}

# Prints the comment that opens the running script.
print_help() {
    sed -n '/^# shellcheck /d; 2,/^[^#]/s/^# \{0,1\}//p' "$script_file"
}

is_installed() {
    [[ $(dpkg-query -W -f ' ${db:Status-Status}' "$1" 2>/dev/null) == *" installed"* ]]
}

apt_offers() {
    [[ $(apt-cache show "$@" 2>/dev/null) == *Filename:* ]]
}

# Installs the Debian packages that are missing. Where it cannot, it says so and goes on: most parts are optional.
need_packages() {
    local package missing=() offered=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0)
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian or Ubuntu. If the build fails, install the equivalents of: $*"
        return
    fi
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if apt_offers dpkg && ! apt_offers "${missing[@]}"; then
        say "Going on without packages that apt does not offer: ${missing[*]}"
        return
    fi
    if ((EUID != 0)); then
        apt=(sudo "${apt[@]}")
        say "Using sudo, to install packages"
        if ! command -v sudo >/dev/null || ! sudo true; then
            say "Going on without packages that only root can install: ${missing[*]}"
            return
        fi
    fi

    say "Installing with apt-get: ${missing[*]}"
    "${apt[@]}" update || say "Some package lists could not be updated"
    for package in "${missing[@]}"; do
        if apt_offers "$package"; then
            offered+=("$package")
        else
            say "Going on without $package, which apt does not offer"
        fi
    done
    "${apt[@]}" install -y --no-install-recommends "${offered[@]}" >/dev/null ||
        say "Going on without the packages that apt-get could not install"
}

# Runs pip from a virtual environment in the cache, so that the system's Python is left alone.
cache_pip() {
    if [[ ! -x $cache_dir/python/bin/pip ]]; then
        need_packages python3-venv ca-certificates
        python3 -m venv "$cache_dir/python" || return
    fi
    "$cache_dir/python/bin/pip" --quiet --disable-pip-version-check "$@"
}

# Installs these packages, each given as NAME==VERSION, into that environment, unless they are there.
need_python_packages() {
    local package missing=()
    for package; do
        compgen -G "$cache_dir/python/lib/*/site-packages/${package/==/-}.dist-info" >/dev/null || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing with pip, in $cache_dir: ${missing[*]}"
    cache_pip install "${missing[@]}"
}

need_python_test_tools() {
    need_python_packages numpy==2.4.6 pytest==9.2.0
}

# Puts version $2 of the Python program $1 first on the PATH, and nothing else of its environment.
need_python_program() {
    local bin_dir=$cache_dir/bin
    if [[ $("$bin_dir/$1" --version 2>/dev/null) != *"$2" ]]; then
        say "Installing $1 $2 with pip, in $cache_dir"
        cache_pip install "$1==$2"
        mkdir -p "$bin_dir"
        ln -sf "../python/bin/$1" "$bin_dir"
    fi
    PATH=$bin_dir:$PATH
}

# Makes the conda environment $1 with these packages, unless it was made with the same ones.
need_environment() {
    local prefix=$1 conda
    shift
    [[ $(cat "$prefix/devbuf-packages" 2>/dev/null) != "$*" ]] || return 0
    conda=$(type -P micromamba mamba conda | head -n 1) || true
    [[ $conda ]] || die "Install micromamba, mamba or conda first, to get these from conda-forge: $*"
    say "Installing from conda-forge, in $prefix: $*"
    rm -rf "$prefix"
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >/dev/null
    echo "$*" >"$prefix/devbuf-packages"
}

meson_is_new_enough() {
    [[ $(meson --version 2>/dev/null) == [1-9]* ]]
}

# Whether the build will find headers of CUDA 13 or later by itself.
has_cuda_toolkit() {
    grep -qsE 'define CUDA_VERSION (1[3-9]|[2-9][0-9])[0-9]{3}' \
        {"${CUDA_HOME-}","${CUDA_PATH-}",/usr/local/cuda,/usr}/include/cuda.h
}

# The CUDA plugin and its simulated driver need only cuda.h, which NVIDIA also publishes in a 2 MB Python package.
need_cuda_header() {
    if has_cuda_toolkit || [[ -e $cuda_header_dir/cuda.h ]]; then
        return
    fi
    say "No CUDA 13 toolkit: installing cuda.h from NVIDIA's nvidia-cuda-runtime with pip, in $cache_dir"
    cache_pip install --upgrade --no-deps --target "$cache_dir/cuda" nvidia-cuda-runtime==13.0.96 ||
        say "Going on without the CUDA plugin"
}

# Gets what the libraries, plugins and command need, and any further packages that are named.
need_build_tools() {
    local packages=(gcc g++ libc6-dev ninja-build pkg-config python3)
    packages+=(libjansson-dev rapidjson-dev libssl-dev ocl-icd-opencl-dev libvulkan-dev)
    meson_is_new_enough || packages+=(meson)
    need_packages "${packages[@]}" "$@"
    meson_is_new_enough || need_python_program meson 1.4.2
    need_cuda_header
}

need_test_tools() {
    need_build_tools mesa-vulkan-drivers vulkan-validationlayers glslang-tools \
        libcmocka-dev pocl-opencl-icd oclgrind libopenmpi-dev openmpi-bin iproute2 python3-dev
    need_python_test_tools || say "Going on without the Python tests"
}

need_lint_tools() {
    need_packages clang-format clang-tidy shellcheck
    need_python_test_tools
    need_python_packages mypy==2.5.0
    need_python_program ruff 0.17.8
}

# Configures $build_dir with these Meson options, shows which parts it has, and builds it.
build() {
    local options=("$@") log
    if ! has_cuda_toolkit && [[ -e $cuda_header_dir/cuda.h ]]; then
        options=("-Dtoolkit_include=$cuda_header_dir" "${options[@]}")
    fi
    [[ ! -e $build_dir/meson-private/coredata.dat ]] || options+=(--reconfigure)

    say "Building in $build_dir"
    log=$(meson setup "$build_dir" "${options[@]}" 2>&1) || die "$log"
    sed -n '/^  Parts$/,/^$/p' <<<"$log"
    if [[ -t 1 ]]; then
        ninja -C "$build_dir"
    else
        log=$(ninja -C "$build_dir" 2>&1) || die "$(grep -v '^\[[0-9]*/[0-9]*\] ' <<<"$log")"
    fi
}

# Runs the tests of $build_dir with these arguments of `meson test`, and prints their totals.
run_tests() {
    local results=$build_dir/meson-logs/testlog.json status=0
    : >"$results"
    meson test -C "$build_dir" --no-rebuild --print-errorlogs "$@" || status=$?
    python3 tools/count_results.py "$results" || status=$?
    return "$status"
}

# Prints a line for each test of $build_dir outside the suite `slow`: its name and its first suite.
test_names() {
    meson introspect "$build_dir" --tests | python3 -c '
import json, sys
for test in json.load(sys.stdin):
    if "devbuf:slow" not in test["suite"]:
        print(test["name"], test["suite"][0].removeprefix("devbuf:"))'
}
