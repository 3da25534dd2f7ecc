#!/bin/sh
# Usage: mpirun.sh RANKS PROGRAM [ARGUMENT...]
# Runs a program under Open MPI or MPICH, on this machine's shared memory. mpirun listens on every interface, so it
# gets a network of its own, with loopback alone, wherever the system allows that.
set -eu

case $(mpirun --version 2>&1) in
*'Open MPI'* | *OpenRTE*)
    set -- mpirun --allow-run-as-root -H localhost:2 --oversubscribe --mca btl self,vader --mca pml ob1 \
        --mca oob_tcp_if_include lo -n "$@"
    ;;
*HYDRA*)
    export UCX_TLS=self,sm
    set -- mpirun -launcher fork -hosts 127.0.0.1 -n "$@"
    ;;
*)
    echo "skipped: these tests need the mpirun of Open MPI or MPICH" >&2
    exit 77
    ;;
esac

# MPI keeps memory to the end, in modules that it has unloaded by then, and locks in ways that TSan cannot see.
here=$(cd "$(dirname "$0")" && pwd)
export ASAN_OPTIONS="${ASAN_OPTIONS:-}:fast_unwind_on_malloc=0"
export LSAN_OPTIONS="${LSAN_OPTIONS:-}:suppressions='$here/mpi-leaks.supp':print_suppressions=0"
export TSAN_OPTIONS="${TSAN_OPTIONS:-}:ignore_noninstrumented_modules=1"

PATH=$PATH:/usr/sbin:/sbin
for isolation in -n -rn; do
    if unshare "$isolation" ip link set lo up 2>/dev/null; then
        exec unshare "$isolation" sh -c 'ip link set lo up && exec "$@"' sh "$@"
    fi
done
exec "$@"
