#!/usr/bin/env bash
# Usage: tests/install/pip.sh [CASE...]
#
# Installs the working tree with pip into clean environments, in each way that pip offers, and uses the result.
# shellcheck source=tests/support/cases.sh
. "$(dirname "$0")/../support/cases.sh"

need_build_tools git python3-dev python3-venv
need_python_packages build==1.6.1
unset LD_LIBRARY_PATH DEVBUF_PLUGIN_PATH PYTHONPATH
# Each case compiles the whole project, and optimising it would take most of the time.
export PIP_DISABLE_PIP_VERSION_CHECK=1
unoptimised=-Csetup-args=-Doptimization=0

copy_sources "$work/source"
commit_all "$work/source"

# Makes the environment $1, which has no packages at all, and installs the rest of the arguments there.
install_into() {
    python3 -m venv --without-pip "$work/$1"
    cache_pip --python "$work/$1/bin/python" install "${@:2}"
}

works_in() {
    local bin=$work/$1/bin folder script=$PWD/tests/install/use_package.py
    "$bin/devbuf" list --json >"$work/list.json"
    for folder in plugins/*/; do
        grep -E "\"plugin\": *\"$work/.*/devbuf-$(basename "$folder").so\"" "$work/list.json"
    done
    (cd "$(mktemp -dp "$work")" && "$bin/python" "$script" && "$bin/devbuf" load saved.safetensors --device cpu)
}

from_a_checkout() {
    install_into checkout "$unoptimised" "$work/source"
    works_in checkout
}

# pip builds a wheel of an sdist in order to install it, so this covers both.
from_an_sdist_and_its_wheel() {
    "$cache_dir/python/bin/python" -m build --sdist --outdir "$work/dist" "$work/source"
    cache_pip wheel "$unoptimised" --wheel-dir "$work/dist" "$work"/dist/devbuf-*.tar.gz
    install_into wheel --no-index "$work"/dist/devbuf-*-abi3-*.whl
    works_in wheel
    "$work/wheel/bin/devbuf" check cpu --quick
}

# This one also leaves a backend out, to see that the package says why.
from_a_git_url() {
    install_into git "$unoptimised" -Csetup-args=-Dremote=disabled -Csetup-args=-Dopencl=disabled "git+file://$work/source"
    (cd "$(mktemp -dp "$work")" && "$work/git/bin/python" "$OLDPWD/tests/install/use_package.py")
    refute "$work/git/bin/python" -c 'import devbuf; devbuf.Device("opencl:0")' 2>"$work/error"
    grep "no backend 'opencl', because it was not built: turned off" "$work/error"
}

cases=("$@")
(($#)) || cases=(from_a_checkout from_an_sdist_and_its_wheel from_a_git_url)
for name in "${cases[@]}"; do
    run_case "$name"
done
finish_cases
