#!/usr/bin/env bash
# Usage: tools/test.sh [-DOPTION=VALUE...] [ARGUMENTS OF meson test...]
#        tools/test.sh [-DOPTION=VALUE...] --interop | --pytorch
#
# Installs what is missing, builds devbuf in $BUILD_DIR (by default build/) and runs its tests. With --interop it runs
# the tests against other runtimes instead, which install large Python packages. --pytorch runs PyTorch's CUDA build
# on the allocator hooks and the simulated driver, and installs about 5 GB.
#
#   tools/test.sh --suite pool
#   BUILD_DIR=build-tsan tools/test.sh -Db_sanitize=thread --no-suite slow
# shellcheck source=tools/common.sh
. "$(dirname "$0")/common.sh"

build_options=(-Dtests=enabled)
test_options=()
interop=false
pytorch=false
for argument; do
    case $argument in
    --help) print_help && exit ;;
    --interop) interop=true ;;
    --pytorch) pytorch=true ;;
    -D*) build_options+=("$argument") ;;
    *) test_options+=("$argument") ;;
    esac
done

need_test_tools
build "${build_options[@]}"
if $interop; then
    need_packages python3-venv
    exec tests/interop/run.sh "$build_dir"
fi
! $pytorch || exec tests/libs/allocator/pytorch/run.sh "$build_dir"

# shellcheck source=.ci/sanitizers.sh
. .ci/sanitizers.sh
run_tests "${test_options[@]}"
