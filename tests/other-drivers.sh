#!/usr/bin/env bash
# Usage: tests/other-drivers.sh [ARGUMENTS OF meson test...]
#
# Runs the OpenCL tests on Intel's CPU runtime and the MPI tests on MPICH, which share no code with PoCL and Open MPI.
# It installs both from conda-forge with micromamba, in the cache folder, and changes neither the system's list of
# OpenCL drivers nor its MPI. It builds in $BUILD_DIR (by default build-drivers/). Intel's runtime needs x86-64.
BUILD_DIR=${BUILD_DIR:-$(dirname "$0")/../build-drivers}
# shellcheck source=tools/common.sh
. "$(dirname "$0")/../tools/common.sh"

[[ ${1-} != --help ]] || { print_help && exit; }

# Installs version $2 of the package $1 in a folder of its own, and prints that folder.
conda_prefix() {
    local prefix=$cache_dir/conda/$1-$2
    if ! compgen -G "$prefix/conda-meta/$1-$2-*.json" >/dev/null; then
        command -v micromamba >/dev/null || die "These tests need micromamba, to install $1"
        say "Installing $1 $2 with micromamba, in $cache_dir"
        micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$1=$2" >&2 || return
    fi
    echo "$prefix"
}

need_test_tools
intel=$(conda_prefix intel-opencl-rt 2026.2.0)
mpich=$(conda_prefix mpich 5.0.2)

# The build sees what a machine with MPICH alone would show it, so this also tests that MPICH is found.
pc_dir=$build_dir/pkgconfig
mkdir -p "$pc_dir"
for name in cmocka jansson OpenCL OpenCL-Headers; do
    folder=$(pkg-config --variable=pcfiledir "$name") || continue
    ln -sf "$folder/$name.pc" "$pc_dir"
done
# The package's own file also names libraries that it brings only the run-time part of.
# shellcheck disable=SC2016 # pkg-config expands the variable
sed 's|^Libs:.*|Libs: -L${libdir} -lmpi -Wl,-rpath,${libdir}|' "$mpich/lib/pkgconfig/mpich.pc" >"$pc_dir/mpich.pc"
export PKG_CONFIG_LIBDIR=$pc_dir PKG_CONFIG_PATH='' MPICH_CC=${CC:-cc} PATH=$mpich/bin:$PATH

options=(-Dwerror=true -Dauto_features=disabled -Dopencl_test_icd="$intel/etc/OpenCL/vendors/intel-ocl-cpu.icd")
options+=(-D{opencl,message,mpi,cli,tests}"=enabled")
[[ ! -e $build_dir/meson-private/coredata.dat ]] || options+=(--reconfigure)
say "Building in $build_dir"
log=$(meson setup "$build_dir" "${options[@]}" 2>&1) || die "$log"

# These are the suites of the two, and the tests that run once for each device. Only what they need is built.
mapfile -t tests < <(test_names | grep -E 'opencl.* | mpi$' | cut -d ' ' -f 1)
((${#tests[@]})) || die "The build has no tests of OpenCL or MPI"
meson test -C "$build_dir" --print-errorlogs "$@" "${tests[@]}"
