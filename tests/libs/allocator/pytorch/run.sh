#!/usr/bin/env bash
# Usage: tests/libs/allocator/pytorch/run.sh BUILD_DIR
#
# Runs PyTorch's CUDA build on the allocator hooks, the simulated driver and a stand-in for the CUDA runtime. The first
# run installs PyTorch from PyPI, about 5 GB, in ${XDG_CACHE_HOME:-~/.cache}/devbuf.
BUILD_DIR=${1:---help}
# shellcheck source=tools/common.sh
. "$(dirname "$0")/../../../../tools/common.sh"
[[ $# == 1 && $1 != --help ]] || { print_help && exit 2; }

packages=(torch==2.11.0 nvidia-cuda-crt==13.0.88 numpy)
python_dir=$cache_dir/pytorch-cuda

if [[ $(cat "$python_dir/devbuf-packages" 2>/dev/null) != "${packages[*]}" ]]; then
    say "Installing with pip, in $python_dir: ${packages[*]}"
    need_packages python3-venv ca-certificates
    python3 -m venv "$python_dir"
    "$python_dir/bin/pip" --quiet --disable-pip-version-check install --no-cache-dir "${packages[@]}"
    echo "${packages[*]}" >"$python_dir/devbuf-packages"
fi

simulator=$build_dir/tests/fake-cuda/libcuda.so.1
library=$build_dir/libs/allocator/libdevbuf-allocator.so.0
for file in "$simulator" "$library"; do
    [[ -e $file ]] || die "There is no $file: build with the cuda, adapters and tests features"
done

# The plain build cannot make the stand-in, since it may have cuda.h without the runtime's headers. PyTorch brings them.
headers=("$python_dir"/lib/python3*/site-packages/nvidia/cu13/include)
stand_in=$build_dir/runtime_stand_in.so
cc -std=c11 -O1 -Wall -Wextra -Werror -shared -fPIC -pthread -isystem "${headers[0]}" -o "$stand_in" \
    tests/libs/allocator/pytorch/runtime_stand_in.c "$simulator"

failed=()
for check in check_mem_pool.py check_replaced.py check_sleep.py 'check_sleep.py --replaced'; do
    read -ra words <<<"$check"
    say "$check, on the simulated driver"
    timeout 600 env LD_PRELOAD="$simulator $stand_in" FAKE_CUDA_DEVICES=1 PYTHONPATH=libs/allocator \
        "$python_dir/bin/python" -B "tests/libs/allocator/pytorch/${words[0]}" "${words[@]:1}" "$library" ||
        failed+=("$check")
done
((${#failed[@]} == 0)) || die "Failed: ${failed[*]}"
say "All passed"
