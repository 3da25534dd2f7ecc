# shellcheck shell=bash disable=SC2034,SC2154
# The steps of tools/gpu-check.sh. To add one, give it a place in step_names, its seconds, a function step_NAME, and a
# line in that script's help. Run each command through `limited`. A Meson test joins the step `core` by having "cuda" in
# its name.

# The short and telling ones come first, in case the machine is lost half-way.
step_names=(devices safety torch sleep plugin overheads speed conformance core kernels cupy bench replay vulkan opencl)
declare -A step_seconds=([build]=100 [devices]=10 [safety]=55 [torch]=55 [sleep]=35 [plugin]=45 [overheads]=30 [speed]=45
    [conformance]=45 [core]=50 [kernels]=20 [cupy]=20 [bench]=20 [replay]=15 [vulkan]=15 [opencl]=10)

devbuf=$build_dir/tools/cli/devbuf
bench_cuda=$build_dir/tests/benchmarks/bench_cuda
hooks=$build_dir/libs/allocator/libdevbuf-allocator.so.0
portable_dir=$build_dir/portable
no_driver=77 # the exit status of a step that has no driver to test
plugin_tests=$build_dir/tests/plugins/cuda
safety_tests='cuda-(failures|capture|batches|sharing)|weights-hold-cuda|allocator-hooks'

# The tests hold kernels while they make other calls. Loading code late, or sharing one of the GPU's hardware queues
# between two streams, would make those calls wait for reasons that are not devbuf's.
test_settings=(CUDA_MODULE_LOADING=EAGER CUDA_DEVICE_MAX_CONNECTIONS=32)

# Runs a command in the time that the current step has left.
limited() {
    local left=$((deadline - promised_seconds - SECONDS))
    ((left > 0)) || return 124
    timeout --kill-after=2 "$left" "$@" </dev/null
}

has_module() {
    "$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))' "$1"
}

# Prints why the step $1 cannot run here, if there is a reason.
obstacle_to() {
    case $1 in torch | cupy | kernels) ;; *) return 0 ;; esac
    if $rehearsal; then
        echo "the simulator runs no kernels"
    elif [[ $1 == kernels ]]; then
        has_cuda_toolkit && type -P nvcc /usr/local/cuda/bin/nvcc | grep -q . || echo "CUDA 13's nvcc is missing"
    elif ! has_module "$1"; then
        echo "$python has no module $1"
    fi
}

# Runs the CUDA tests whose names match $2 and not $3, with the libraries $1 preloaded. Their library path names the
# simulator, but a preloaded driver has the same soname and takes its place. They run one at a time, because some fill
# the GPU's memory.
run_tests() {
    local names
    mapfile -t names < <("$python" tools/gpu-check/query.py tests "$build_dir" "$2" "${3-}")
    ((${#names[@]})) || { echo "No test matches $2" && return 1; }
    limited meson test -C "$build_dir" --no-rebuild --verbose --num-processes 1 \
        --wrapper "env ${test_settings[*]} 'LD_PRELOAD=$1'" "${names[@]}"
}

run_tests_in_one_context() {
    run_tests "$driver_file $plugin_tests/hold-contexts.so" "$@"
}

run_python_check() {
    limited env PYTHONPATH="libs/allocator${PYTHONPATH:+:$PYTHONPATH}" "$python" -B "tests/libs/allocator/$1" \
        "${@:2}" "$hooks"
}

# A time on the simulator means nothing, so a rehearsal shows a timing command's output only if it fails.
run_timed() {
    $rehearsal || { limited "$@"; return; }
    local output status=0
    output=$(limited "$@" 2>&1) || status=$?
    ((status == 0)) && echo "Ran, with its times left out: $*" || echo "$output"
    return $status
}

step_build() {
    local options=(--wrap-mode=nodownload -Dcuda=enabled -Dcli=enabled -Dtests=enabled -Dadapters=enabled
        -Dopencl=disabled -Dvulkan=disabled -Dremote=disabled -Dmessage=disabled -Dmpi=disabled) targets
    ! $rehearsal || options+=(-Ddebug=false "--force-fallback-for=$(wrap_names | paste -sd,)")
    [[ ! -e $build_dir/meson-private/coredata.dat ]] || options+=(--reconfigure)
    unpack_missing_tools || return
    limited meson setup "$build_dir" "${options[@]}" "${header_options[@]}" || return
    mapfile -t targets < <("$python" tools/gpu-check/query.py targets "$build_dir")
    limited ninja -C "$build_dir" "${targets[@]}" tools/cli/devbuf tests/benchmarks/bench_cuda \
        tests/plugins/cuda/{hold-contexts.so,test_kernel} tests/fake-cuda/hidden/libcuda.so.1
}

step_devices() {
    limited "$devbuf" list
}

step_safety() {
    run_tests_in_one_context "$safety_tests"
}

step_torch() {
    local status=0
    run_python_check pytorch/check_mem_pool.py || status=$?
    run_python_check pytorch/check_replaced.py && return $status
}

# If PyTorch is missing, the step `torch` fails for that.
step_sleep() {
    local status=0
    run_tests_in_one_context cuda-sleep || status=$?
    if $rehearsal || ! has_module torch; then
        echo "Not run with PyTorch"
        return $status
    fi
    run_python_check pytorch/check_sleep.py || status=$?
    run_python_check pytorch/check_sleep.py --replaced && return $status
}

step_plugin() {
    local status=0
    run_tests_in_one_context 'cuda-.*' "$safety_tests|cuda-sleep|cuda-context-end-.*" || status=$?
    run_tests "$driver_file" 'cuda-context-end-.*|allocator-module' && return $status
}

run_bench_cuda() {
    if $rehearsal; then
        limited "$bench_cuda" --rehearse "$1"
    else
        limited "$bench_cuda" "$1"
    fi
}

step_overheads() {
    run_bench_cuda overheads
}

step_speed() {
    run_bench_cuda transfers
}

step_conformance() {
    local options=()
    ! $rehearsal || options=(--quick)
    limited "$devbuf" check cuda:0 "${options[@]}" || return
    ((${#gpus[@]} == 1)) || limited "$devbuf" check cuda:1 --quick
}

step_core() {
    run_tests_in_one_context '.*' 'cuda-.*|allocator-.*'
}

step_kernels() {
    limited meson test -C "$build_dir" --no-rebuild --print-errorlogs cuda-kernels-compile &&
        limited env LD_PRELOAD="$driver_file" "$plugin_tests/test_kernel" "$plugin_tests/scan.fatbin"
}

step_cupy() {
    run_python_check check_cupy.py
}

step_bench() {
    run_timed "$devbuf" bench cuda:0
}

step_replay() {
    local trace status=0
    for trace in tests/traces/*.trace; do
        run_timed "$devbuf" replay "$trace" --device cuda:0 || status=$?
    done
    return $status
}

# Builds a program or a plugin outside Meson, with the prepared headers if the machine has none of its own.
compile() {
    mkdir -p "$portable_dir/include"
    [[ ! -e $portable_headers ]] || tar -xzf "$portable_headers" -C "$portable_dir/include" || return
    limited cc -O2 -pthread -D_GNU_SOURCE -Iinclude -Icore -Itests -idirafter "$portable_dir/include" "$@"
}

# Builds the plugin $1, whose loader is the library $2, and runs the conformance suite on its first GPU. Sets `spec`.
# A rehearsal takes a software driver instead.
check_portable_backend() {
    "$python" -c 'import ctypes, sys; ctypes.CDLL(sys.argv[1])' "$2" 2>/dev/null ||
        { echo "There is no $2" && return "$no_driver"; }
    compile -shared -fPIC -o "$portable_dir/$1.so" "plugins/$1"/*.c "-l:$2" -ldl || return
    limited "$devbuf" list --json --plugin "$portable_dir/$1.so" >"$scratch/list.json" || return
    spec=$("$python" tools/gpu-check/query.py device "$scratch/list.json" "$1" "$rehearsal") || return
    [[ $spec ]] || { echo "No $1 driver offers a GPU" && return "$no_driver"; }
    limited "$devbuf" check "$spec" --quick --plugin "$portable_dir/$1.so"
}

step_vulkan() {
    local spec rows=()
    check_portable_backend vulkan libvulkan.so.1 || return
    compile -o "$portable_dir/bench_vulkan" tests/benchmarks/{bench_vulkan,vulkan_loop,measure}.c -l:libvulkan.so.1 \
        -L"$build_dir/core" -Wl,-rpath,"$build_dir/core" -ldevbuf || return
    ! $rehearsal || rows=('fill, 1.0 MiB')
    run_timed env DEVBUF_PLUGIN_PATH="$portable_dir" "$portable_dir/bench_vulkan" "$spec" "${rows[@]}"
}

step_opencl() {
    local spec
    check_portable_backend opencl libOpenCL.so.1
}
