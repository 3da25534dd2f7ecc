#!/bin/sh
# Usage: needs_only_1_2.sh PLUGIN
# Fails if the plugin imports a function of OpenCL 2.0 or later, since it could then not load beside a 1.2 library.
set -eu

imports=$(nm -D --undefined-only --with-symbol-versions "$1")
if ! echo "$imports" | grep -q 'clCreateBuffer@*OPENCL_1'; then
    echo "skipped: this OpenCL library gives its functions no versions" >&2
    exit 77
fi
! echo "$imports" | grep 'OPENCL_[2-9]'
