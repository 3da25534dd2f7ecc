#!/usr/bin/env bash
# Builds the libFuzzer targets with clang, ASan and UBSan, and runs each from its seeds with a fixed random seed.
# Usage: tests/fuzz/run.sh [SECONDS_EACH [TARGET...]]
# An input that fails is kept in build-fuzz/tests/fuzz/; give it to the target's program to see the failure again.
set -euo pipefail
cd "$(dirname "$0")/../.."

seconds=${1:-8}
if [[ ! $seconds =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 [SECONDS_EACH [TARGET...]]" >&2
    exit 2
fi
targets=("${@:2}")
if ((${#targets[@]} == 0)); then
    mapfile -t targets < <(grep -l LLVMFuzzerTestOneInput tests/fuzz/*.c | xargs basename -s .c)
fi

build="build-fuzz"
out=$build/tests/fuzz
if [[ ! -f $build/build.ninja ]]; then
    instrument='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all'
    CC=clang CXX=clang++ meson setup "$build" -Dfuzz=true -Dtests=enabled -Doptimization=1 \
        -Db_sanitize=address,undefined -Db_lundef=false -Dc_args="$instrument" -Dcpp_args="$instrument" \
        -Dcuda=disabled -Dopencl=disabled -Dvulkan=disabled -Dmpi=disabled
fi
ninja -C "$build" "${targets[@]/#/fuzzer-}"

for name in "${targets[@]}"; do
    corpus=$out/corpus-$name
    rm -rf "$corpus"
    mkdir -p "$corpus"
    if [[ -f tests/fuzz/${name}_seeds.c ]]; then
        "$out/seeds-$name" "$corpus"
    fi
    options=(-seed=1 -max_total_time="$seconds" -timeout=30 -artifact_prefix="$out/$name-")
    if [[ -f tests/fuzz/$name.dict ]]; then
        options+=(-dict="tests/fuzz/$name.dict")
    fi
    if ! "$out/fuzz-$name" "${options[@]}" "$corpus" >"$out/$name.log" 2>&1; then
        tail -n 80 "$out/$name.log" >&2
        exit 1
    fi
    echo "$name: $(grep DONE "$out/$name.log")"
done
