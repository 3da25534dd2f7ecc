#!/usr/bin/env bash
# Usage: tests/abi/planted.sh
#
# Proves check.sh on a copy of the sources: it must name each planted break, and allow the ABI to grow.
# shellcheck source=tests/support/cases.sh
. "$(dirname "$0")/../support/cases.sh"

need_build_tools
copy=$work/copy
copy_sources "$copy"
meson setup "$copy/build" "$copy" -Dbuildtype=debug -Dauto_features=disabled -Dc_args=-w >/dev/null

# Edits a file of the copy with a sed script, which must change it.
plant() {
    sed -E "$2" "$copy/$1" >"$work/planted"
    refute cmp -s "$copy/$1" "$work/planted"
    cp "$work/planted" "$copy/$1"
    echo "$1" >>"$work/edited"
}

# Runs the named checks on the copy, and then takes the edits back.
check_copy() {
    local status=0
    [[ $* != *libdevbuf* ]] || ninja -C "$copy/build" >/dev/null || exit
    BUILD_DIR=$copy/build "$copy/tests/abi/check.sh" "$@" >"$work/report" 2>&1 || status=$?
    xargs cp --parents -t "$copy" <"$work/edited"
    rm "$work/edited"
    cat "$work/report"
    return "$status"
}

reported() {
    grep -q -- "$1" "$work/report"
}

growth_is_allowed() {
    plant include/devbuf/device.h 's/^\} devbuf_device_counters;/uint64_t planted; &/'
    plant include/devbuf/backend.h 's/^\} devbuf_device_ops;/void (*planted)(void); &/'
    plant include/devbuf/status.h 's/^\} devbuf_status;/, DEVBUF_ERR_PLANTED = 1000 &/'
    plant core/base/size.c '$ a DEVBUF_API void devbuf_planted(void); void devbuf_planted(void) {}'
    plant core/buffer/buffer.h 's/^struct devbuf_buffer \{/& char planted[64];/'
    check_copy layout libdevbuf
}

changed_and_removed_functions_are_caught() {
    local file
    plant include/devbuf/size.h 's/(devbuf_size_format\()uint64_t/\1uint32_t/'
    plant core/base/size.c 's/(devbuf_size_format\()uint64_t/\1uint32_t/'
    plant include/devbuf/env.h 's/^DEVBUF_API (const char \*devbuf_version)/\1/'
    for file in include/devbuf/buffer.h $(grep -rl '^devbuf_device \*devbuf_buffer_device(' core); do
        plant "$file" 's/devbuf_device (\*devbuf_buffer_device\()/devbuf_queue \1/'
    done
    refute check_copy libdevbuf
    reported '\[C\].*devbuf_buffer_device'
    reported '\[C\].*devbuf_size_format'
    reported '\[D\].*devbuf_version'
}

swap_hidden_by_an_appended_field_is_caught() {
    plant include/devbuf/pool.h 's/_t live_bytes;/_t peak_live_bytes;/; t; s/_t peak_live_bytes;/_t live_bytes;/'
    plant include/devbuf/pool.h 's/^\} devbuf_pool_stats;/uint64_t planted; &/'
    refute check_copy layout
    reported 'devbuf_pool_stats.live_bytes has moved'
}

changed_constants_and_callbacks_are_caught() {
    plant include/devbuf/device.h 's/(DEVBUF_CAN_FILL = 1 << )2/\130/'
    plant include/devbuf/env.h 's/(define DEVBUF_NO_HELPER_THREADS) .*/\1 255/'
    plant include/devbuf/backend.h 's/(\(\*poll\)\(void \*event), uint64_t/\1, int/'
    plant include/devbuf/status.h 's/typedef void (devbuf_release_fn)/typedef int \1/'
    refute check_copy layout
    reported 'DEVBUF_CAN_FILL has a new value'
    reported 'DEVBUF_NO_HELPER_THREADS has a new value'
    reported 'devbuf_stream_ops.poll is retyped'
    reported 'devbuf_release_fn is retyped'
}

growth_without_struct_size_is_caught() {
    plant include/devbuf/buffer.h 's/^\} devbuf_rows;/uint64_t planted; &/'
    refute check_copy layout
    reported 'devbuf_rows has no struct_size'
}

field_in_padding_is_caught() {
    plant include/devbuf/queue.h 's/int32_t priority;/& int32_t planted;/'
    refute check_copy layout
    reported 'devbuf_queue_options.planted is in old padding'
}

run_case growth_is_allowed
run_case changed_and_removed_functions_are_caught
run_case swap_hidden_by_an_appended_field_is_caught
run_case changed_constants_and_callbacks_are_caught
run_case growth_without_struct_size_is_caught
run_case field_in_padding_is_caught
finish_cases
