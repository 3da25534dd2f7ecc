#!/usr/bin/env bash
# Usage: with_server.sh DEVBUF PROGRAM [ARGUMENT...]
#
# Runs a test program with DEVBUF_TEST_DEVICE set to a remote device, which a server of its own offers on a Unix socket.
set -euo pipefail

# Not under TMPDIR, which may be too long for a socket's path.
folder=$(mktemp -d /tmp/devbuf-served-XXXXXX)
mkfifo "$folder/output"
"$1" serve --json --device cpu --listen "unix:$folder/socket" >"$folder/output" &
server=$!
trap 'kill "$server" 2>/dev/null || true; rm -r "$folder"' EXIT

# The server prints a line once it listens.
exec 3<"$folder/output"
read -r -u 3
DEVBUF_TEST_DEVICE="remote:unix/cpu?socket=$folder/socket" "${@:2}"

# A sanitizer's report in the server fails the test too.
kill "$server"
wait "$server"
