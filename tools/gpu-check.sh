#!/usr/bin/env bash
# Usage: tools/gpu-check.sh [--rehearse] [STEP...]
#        tools/gpu-check.sh --prepare
#
# On a machine with an NVIDIA GPU: builds devbuf in $BUILD_DIR (by default build-gpu/), runs the named steps or all of
# them on the real driver, and writes gpu-report.md into $OUT, or else the build folder. It installs nothing, uses no
# network and ends within 10 minutes. The steps, in the order that they run:
#
#   devices      lists the GPUs
#   safety       the tests that guard against corruption: failures, captures, batches, sharing between processes
#                and the allocator hooks
#   torch        real PyTorch, with a MemPool and with its allocator replaced; needs PyTorch in python3 or $PYTHON
#   sleep        replays a captured graph after a pool's sleep and wake, with the driver's calls and with PyTorch
#   plugin       the plugin's other tests
#   overheads    times growth, large batches, cached allocations and waits beside the raw driver
#   speed        times transfers beside the raw driver
#   conformance  devbuf check
#   core         the tests that every backend must pass
#   kernels      conditions inside kernels; needs CUDA 13's nvcc
#   cupy         real CuPy; needs CuPy in python3 or $PYTHON
#   bench        devbuf bench
#   replay       devbuf replay of each trace
#   vulkan       devbuf check on the GPU, and times beside a hand-written loop; skipped without a Vulkan driver
#   opencl       devbuf check on the GPU; skipped without an OpenCL driver
#
# --prepare, on a machine with a network, puts all that the build may need into subprojects/packagecache/. Git ignores
# that folder, so copy it with the sources.
# --rehearse runs all that it can on the simulated driver, with one device and without the simulator's controls, and
# builds from the prepared archives. It tests this script and says nothing about any GPU.
BUILD_DIR=${BUILD_DIR:-$(dirname "$0")/../build-gpu}
report=$(realpath -m "${OUT:-$BUILD_DIR}/gpu-report.md")
# shellcheck source=tools/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=tools/gpu-check/packages.sh
. tools/gpu-check/packages.sh
# shellcheck source=tools/gpu-check/steps.sh
. tools/gpu-check/steps.sh

python=${PYTHON:-python3}
rehearsal=false
named=()
for argument; do
    case $argument in
    --help) print_help && exit ;;
    --prepare)
        (($# == 1)) || die "--prepare takes no other arguments"
        prepare_packages
        exit
        ;;
    --rehearse) rehearsal=true ;;
    *)
        [[ " ${step_names[*]} " == *" $argument "* ]] || die "There is no step '$argument'. The steps: ${step_names[*]}"
        named+=("$argument")
        ;;
    esac
done
chosen=()
for name in "${step_names[@]}"; do
    [[ ${#named[@]} != 0 && " ${named[*]} " != *" $name "* ]] || chosen+=("$name")
done

# Every step is sure of its own seconds, and also gets those that the steps before it did not use or that are not run.
deadline=0
for name in build "${step_names[@]}"; do
    deadline=$((deadline + step_seconds[$name]))
done
((deadline <= 570)) || die "The steps' limits add up to $deadline s, which leaves no time to report within 10 minutes"
# A rehearsal shares a small machine with other work, and is in no hurry.
! $rehearsal || deadline=$((deadline + 1200))
promised_seconds=0
for name in build "${chosen[@]}"; do
    promised_seconds=$((promised_seconds + step_seconds[$name]))
done

# Runs the function step_$1, and adds its result and output to the report.
failures=0
run_step() {
    local name=$1 start=$SECONDS status=0 result obstacle
    promised_seconds=$((promised_seconds - step_seconds[$name]))
    obstacle=$(obstacle_to "$name")
    echo "$obstacle" >"$scratch/output"
    [[ $obstacle ]] || "step_$name" >"$scratch/output" 2>&1 || status=$?
    case $status in
    0) result=passed ;;
    124) result='FAILED: out of time' ;;
    *) result="FAILED: exit status $status" ;;
    esac
    if ((status == no_driver)) && [[ $name == vulkan || $name == opencl ]]; then
        result="skipped: $(tail -n 1 "$scratch/output")"
    elif [[ $obstacle ]] && $rehearsal; then
        result='not rehearsed'
    elif [[ $obstacle ]]; then
        result="FAILED: $obstacle"
    fi
    say "$name: $result ($((SECONDS - start)) s)"
    if [[ $result == FAILED* ]]; then
        failures=$((failures + 1))
        tail -n 30 "$scratch/output" >&2
    fi
    echo "| $name | $result | $((SECONDS - start)) |" >>"$scratch/table"
    { printf '\n## %s\n\n' "$name" && grep -v '^\[[0-9]*/[0-9]*\] ' "$scratch/output" | sed 's/^/    /'; } \
        >>"$scratch/details" || true
}

finish() {
    local title='GPU check' verdict=PASSED skipped
    ! $rehearsal || title='Rehearsal on the simulated driver, not a GPU check'
    ((${#chosen[@]} == ${#step_names[@]})) || title+=" (only ${chosen[*]})"
    ((failures == 0)) || verdict=FAILED
    skipped=$(sed -n 's/^ *\[  SKIPPED \] \([a-z][a-z_0-9]*\)$/\1/p' "$scratch/details" | sort -u | xargs)
    mkdir -p "$(dirname "$report")"
    {
        printf '# %s: %s\n\n' "$title" "$verdict"
        printf -- '- Device: %s\n' "${gpus[@]}"
        echo "- Driver: $driver_file, for CUDA $driver_version"
        echo "- Host: $(uname -srm), $(nproc) cores"
        echo "- Source: $(git describe --always --dirty 2>/dev/null || echo 'not a git checkout')"
        echo "- Date: $(date -u '+%F %R UTC'), $SECONDS s in all"
        $rehearsal || echo "- Speed targets missed, which is no failure: $(grep -c ' MISSED$' "$scratch/details")"
        printf -- '- Tests skipped: %s\n\n' "${skipped:-none}"
        printf '| Step | Result | Seconds |\n|---|---|---|\n'
        cat "$scratch/table" "$scratch/details"
    } >"$report"
    say "$title: $verdict; the report is $report"
    exit $((failures > 0))
}

# Sets driver_file, driver_version and gpus, or prints why the driver does not suit.
find_driver() {
    local found
    found=$(timeout 60 "$python" tools/gpu-check/query.py driver "$@") || return
    { read -r driver_file && read -r driver_version && mapfile -t gpus; } <<<"$found"
}

ready=true
driver_file=none driver_version=none gpus=(none)
$rehearsal || find_driver || { say "This check needs a real NVIDIA GPU" && ready=false; }
check_packages || ready=false
$ready || die "Nothing was run."
for name in "${chosen[@]}"; do
    obstacle=$(obstacle_to "$name")
    [[ ! $obstacle ]] || say "The step $name cannot run: $obstacle"
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
run_step build
((failures == 0)) || finish
if $rehearsal; then
    export FAKE_CUDA_DEVICES=1 LD_LIBRARY_PATH=$build_dir/tests/fake-cuda/hidden
    find_driver --simulated
fi
for name in "${chosen[@]}"; do
    run_step "$name"
done
finish
