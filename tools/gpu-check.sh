#!/usr/bin/env bash
# Usage: tools/gpu-check.sh
#
# On a machine with an NVIDIA GPU: builds devbuf in $BUILD_DIR (by default build-gpu/), runs the CUDA tests, the
# conformance suite, the PyTorch and CuPy checks and the benchmarks on the real driver, and writes gpu-report.md into
# $OUT, or else the build folder. It installs nothing, uses no network and ends within 8 minutes.
#
# It needs Meson, Ninja, CUDA 13's nvcc, and a python3 (or $PYTHON) with PyTorch and CuPy. Where cmocka or Jansson is
# not installed, put the archive that its file in subprojects/ names into subprojects/packagecache/ beforehand.
BUILD_DIR=${BUILD_DIR:-$(dirname "$0")/../build-gpu}
report=$(realpath -m "${OUT:-$BUILD_DIR}/gpu-report.md")
# shellcheck source=tools/common.sh
. "$(dirname "$0")/common.sh"

[[ ${1-} != --help ]] || { print_help && exit; }
(($# == 0)) || die "tools/gpu-check.sh takes no arguments; see --help"
python=${PYTHON:-python3}
devbuf=$build_dir/tools/cli/devbuf
deadline=460

# Prints the driver's file, its CUDA version and the name of each GPU, a line each.
find_driver() {
    timeout 60 "$python" - <<'EOF'
import ctypes, sys
try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError as error:
    sys.exit(f"There is no NVIDIA driver: {error}")
if hasattr(driver, "fake_cuda_count"):
    sys.exit("libcuda.so.1 is the simulated driver of devbuf's tests; take it out of LD_LIBRARY_PATH")
count, version, name = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(128)
error = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
if error or not count.value:
    sys.exit(f"The NVIDIA driver offers no GPU (CUDA error {error})")
with open("/proc/self/maps", encoding="utf-8") as maps:
    print(next(line.split(maxsplit=5)[5].strip() for line in maps if "/libcuda.so" in line))
driver.cuDriverGetVersion(ctypes.byref(version))
print(f"{version.value // 1000}.{version.value % 1000 // 10}")
for ordinal in range(count.value):
    driver.cuDeviceGetName(name, len(name), ordinal)
    print(name.value.decode())
EOF
}

list_cuda_tests() {
    "$python" - "$build_dir/meson-info/intro-tests.json" <<'EOF'
import json, sys
with open(sys.argv[1], encoding="utf-8") as tests:
    for test in json.load(tests):
        if "cuda" in " ".join([test["name"], *test["suite"]]) and "simulator" not in test["name"]:
            print(test["name"])
EOF
}

# Runs a command for at most $2 seconds of the time that is left, and notes its result and output under the title $1.
failures=0
step() {
    local title=$1 limit=$2 start=$SECONDS status=0 result=passed
    shift 2
    ((limit < deadline - start)) || limit=$((deadline - start))
    if ((limit > 0)); then
        timeout --kill-after=5 "$limit" "$@" </dev/null >"$scratch/output" 2>&1 || status=$?
    else
        echo "No time was left to start it." >"$scratch/output"
        status=124
    fi
    case $status in
    0) ;;
    124) result='FAILED: out of time' ;;
    *) result="FAILED: exit status $status" ;;
    esac
    ((status == 0)) || failures=$((failures + 1))
    say "$title: $result ($((SECONDS - start)) s)"
    ((status == 0)) || tail -n 30 "$scratch/output" >&2
    echo "| $title | $result | $((SECONDS - start)) |" >>"$scratch/table"
    { printf '\n## %s\n\n' "$title" && grep -v '^\[[0-9]*/[0-9]*\] ' "$scratch/output" | sed 's/^/    /'; } \
        >>"$scratch/details" || true
}

finish() {
    local verdict=PASSED misses
    ((failures == 0)) || verdict=FAILED
    misses=$(grep -c ' MISSED$' "$scratch/details" || true)
    mkdir -p "$(dirname "$report")"
    {
        printf '# GPU check: %s\n\n' "$verdict"
        printf -- '- GPU: %s\n' "${gpus[@]}"
        echo "- Driver: $driver_file, for CUDA $driver_version"
        echo "- Host: $(uname -srm), $(nproc) cores"
        echo "- Source: $(git describe --always --dirty 2>/dev/null || echo 'not a git checkout')"
        echo "- Date: $(date -u '+%F %R UTC'), $SECONDS s in all"
        printf -- '- Speed targets missed, which is no failure: %s\n\n' "$misses"
        printf '| Step | Result | Seconds |\n|---|---|---|\n'
        cat "$scratch/table" "$scratch/details"
    } >"$report"
    say "$verdict; the report is $report"
    exit $((failures > 0))
}

found=$(find_driver) || die "This check needs a real NVIDIA GPU. Nothing was run."
{ read -r driver_file && read -r driver_version && mapfile -t gpus; } <<<"$found"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The command and the tests are left optional, so that a missing library fails only the steps that need it.
options=(--wrap-mode=nodownload -Dcuda=enabled -Dopencl=disabled -Dremote=disabled -Dmessage=disabled -Dmpi=disabled)
[[ ! -e $build_dir/meson-private/coredata.dat ]] || options+=(--reconfigure)
step Configure 60 meson setup "$build_dir" "${options[@]}"
((failures)) || step Build 200 ninja -C "$build_dir"
((failures == 0)) || finish

# The tests' library path names the simulator. A preloaded driver has the same soname, and so takes its place.
on_gpu=(meson test -C "$build_dir" --no-rebuild --verbose --wrapper "env 'LD_PRELOAD=$driver_file'")
mapfile -t tests < <(list_cuda_tests)
step Devices 30 "$devbuf" list
if ((${#tests[@]})); then
    step Tests 150 "${on_gpu[@]}" --num-processes 4 "${tests[@]}"
else
    step Tests 5 sh -c 'echo "The tests were not built: cmocka is missing. See tools/gpu-check.sh --help." && false'
fi
# The tests above skip what they cannot run. This one must not be skipped, and runs on no simulator.
step 'Conditions in kernels' 30 env "LD_PRELOAD=$driver_file" "$build_dir/tests/plugins/cuda/test_kernel" \
    "$build_dir/tests/plugins/cuda/scan.fatbin"
step 'Conformance of cuda:0' 90 "$devbuf" check cuda:0
if ((${#gpus[@]} > 1)); then
    step 'Conformance of cuda:1' 40 "$devbuf" check cuda:1 --quick
fi
for framework in torch cupy; do
    step "The hooks under $framework" 75 env PYTHONPATH="libs/allocator${PYTHONPATH:+:$PYTHONPATH}" \
        "$python" -B "tests/libs/allocator/check_$framework.py" "$build_dir/libs/allocator/libdevbuf-allocator.so.0"
done
step 'Beside the raw driver' 100 "$build_dir/tests/benchmarks/bench_cuda"
step 'Latency and bandwidth' 60 "$devbuf" bench cuda:0
while read -r trace; do
    step "Replay of $(basename "$trace")" 20 "$devbuf" replay "$trace" --device cuda:0
done < <(find tests -name '*.trace' | sort)
finish
