#!/usr/bin/env bash
# Usage: tests/abi/releases.sh
#
# Builds each released commit, and tries it against the build in $BUILD_DIR (by default build/): its programs and plugins
# on the new library, its client and server against the new ones, and its traces and key files.
# shellcheck source=tests/support/cases.sh
. "$(dirname "$0")/../support/cases.sh"
# shellcheck source=tests/support/releases.sh
. tests/support/releases.sh

new=$build_dir/tools/cli/devbuf
new_libraries=$build_dir/core:$build_dir/libs/weights

need_packages git zlib1g-dev

builds() {
    build_release "$1" "$work/$1" --prefix "$old" --libdir lib -Ddebug=false -Doptimization=0 \
        -Dcuda=disabled -Dmessage=disabled -Dmpi=disabled -Dadapters=disabled -Dcli=enabled -Dremote=enabled
    meson install -C "$work/$1/build" --quiet
}

its_command_runs_on_the_new_library() {
    LD_LIBRARY_PATH=$new_libraries ldd "$old/bin/devbuf" | grep -F "$build_dir/core/libdevbuf.so"
    LD_LIBRARY_PATH=$new_libraries "$old/bin/devbuf" check cpu --quick
    LD_LIBRARY_PATH=$new_libraries "$old/bin/devbuf" check 'cpu?strict=on' --quick
}

# The search path's first plugin of a name wins.
its_plugins_run_on_the_new_library() {
    export DEVBUF_PLUGIN_PATH=$old/lib/devbuf
    "$new" list --json | grep -F "$old/lib/devbuf/devbuf-cpu.so"
    "$new" check cpu --quick
    "$new" check 'opencl?zero_copy=off' --quick
}

# $1 serves over TLS on loopback, with a key file that the release has made, and $2 checks the device.
serves() {
    local server key=$work/key-$RANDOM address=
    "$old/bin/devbuf" keygen "$key"
    timeout 300 "$1" serve --device cpu --listen 127.0.0.1:0 --key-file "$key" --json >"$key.out" &
    server=$!
    # shellcheck disable=SC2064 # the variable is gone by the time that the trap runs
    trap "kill $server" EXIT
    for _ in {1..300}; do
        address=$(grep -oE '127\.0\.0\.1:[0-9]+' "$key.out" | head -n 1) && break
        sleep 0.1
    done
    "$2" check "remote:$address/cpu?key_file=$key" --quick
}

its_client_uses_the_new_server() {
    serves "$new" "$old/bin/devbuf"
}

its_server_serves_the_new_client() {
    serves "$old/bin/devbuf" "$new"
}

peak_of() {
    "$1" replay "$2" --device cpu --json | python3 -c 'import json, sys; print(json.load(sys.stdin)["peak_live_bytes"])'
}

its_traces_replay_alike() {
    local trace peak
    for trace in "$work/$1"/tests/traces/*.trace; do
        peak=$(peak_of "$old/bin/devbuf" "$trace")
        [[ $peak -gt 0 && $(peak_of "$new" "$trace") == "$peak" ]]
    done
}

for release in "${releases[@]}"; do
    old=$work/$release-installed
    run_case builds "$release"
    run_case its_command_runs_on_the_new_library
    run_case its_plugins_run_on_the_new_library
    run_case its_client_uses_the_new_server
    run_case its_server_serves_the_new_client
    run_case its_traces_replay_alike "$release"
done
finish_cases
