#!/usr/bin/env bash
# Usage: tests/interop/run.sh BUILD_DIR
#
# Runs a finished build against safetensors, gguf, NumPy, PyTorch, transformers, ONNX Runtime and ggml. The first run
# installs their CPU builds from conda-forge, and three small models from Hugging Face, in
# ${XDG_CACHE_HOME:-~/.cache}/devbuf.
BUILD_DIR=${1:---help}
# shellcheck source=tools/common.sh
. "$(dirname "$0")/../../tools/common.sh"
[[ $# == 1 && $1 != --help ]] || { print_help && exit 2; }

python_dir=$cache_dir/interop-python
native_dir=$cache_dir/interop-native
programs=$build_dir/interop
library_dirs=("$build_dir"/{core,libs/weights,libs/onnxruntime})

# Builds the C file $1 with the libraries that follow. Meson cannot, because it lacks the runtimes' headers.
compile() {
    local flags=(-std=c11 -D_GNU_SOURCE -O1 -Wall -Wextra -Werror -Wno-missing-field-initializers -Iinclude -Icore
        -isystem "$native_dir/include" -isystem "$native_dir/include/onnxruntime/core/session")
    cc "${flags[@]}" -o "$programs/$(basename "$1" .c)" "$@" "${library_dirs[@]/#/-L}" -ldevbuf \
        -L"$native_dir/lib" -Wl,-rpath,"$native_dir/lib"
    ! command -v clang-tidy >/dev/null || clang-tidy --quiet "$1" -- -fno-caret-diagnostics "${flags[@]}"
}

failed=()
step() {
    say "$1"
    timeout 900 "${@:2}" || failed+=("$1")
}

for file in tools/cli/devbuf libs/weights/libdevbuf-weights.so libs/onnxruntime/libdevbuf-onnxruntime.so \
    libs/python/devbuf/_native.abi3.so tests/examples/gpt2; do
    [[ -e $build_dir/$file ]] ||
        die "$build_dir has no $file: build with the cli, weights, adapters, opencl, python and tests features"
done
need_environment "$python_dir" python=3.12 pytorch-cpu=2.13 numpy=2.5 safetensors=0.8 transformers=5.17 gguf=0.17
need_environment "$native_dir" 'onnxruntime-cpp=1.24=*cpu' 'llama.cpp=9222=cpu*' dlpack=1.3
python=$python_dir/bin/python
export MODELS=$cache_dir/models
"$python" tests/interop/fetch_models.py "$MODELS"

mkdir -p "$programs"
ln -sf "$build_dir"/{tools/cli/devbuf,tests/examples/gpt2} "$native_dir/bin/llama-gguf-split" "$programs"
compile tests/interop/abi.c -lggml-base
compile tests/interop/resave.c -ldevbuf-weights
compile docs/examples/ggml_graph.c -ldevbuf-weights -lggml-cpu -lggml-base
compile docs/examples/onnxruntime_pool.c -ldevbuf-onnxruntime -lonnxruntime

LD_LIBRARY_PATH=$(printf '%s:' "${library_dirs[@]}")${LD_LIBRARY_PATH-}
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH%:} PATH=$programs:$PATH PYTHONPATH=$build_dir/libs/python PYTHONDONTWRITEBYTECODE=1
export DEVBUF_SHARED_DIR=${DEVBUF_SHARED_DIR:-$PWD/../shared} DEVICES='cpu cpu?strict=on opencl:0'

step "Declarations, against the headers of DLPack, ONNX Runtime and ggml" abi
step "Files, DLPack, and the ggml and GPT-2 examples" "$python" -m unittest discover -v -s tests/interop
step "PyTorch and NumPy" "$python" docs/examples/pytorch_model.py "$MODELS/sentence-transformers/all-MiniLM-L6-v2"
step "The code of docs/python.md" "$python" tests/libs/python/manual.py
step "ONNX Runtime" onnxruntime_pool "$MODELS/Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
((${#failed[@]} == 0)) || die "Failed: $(printf '%s; ' "${failed[@]}")"
say "All passed"
