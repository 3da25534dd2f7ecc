#!/usr/bin/env bash
# Usage: tools/quickstart.sh
#
# Installs what is missing, builds devbuf in $BUILD_DIR (by default build/), lists the backends, and sends bytes to
# every device and back with docs/examples/quickstart.c.
# shellcheck source=tools/common.sh
. "$(dirname "$0")/common.sh"

if (($#)); then
    print_help
    [[ $1 == --help ]] && exit 0
    exit 2
fi

# PoCL gives a machine with no OpenCL driver a device to try.
if compgen -G '/etc/OpenCL/vendors/*.icd' >/dev/null; then
    need_build_tools
else
    need_build_tools pocl-opencl-icd
fi
if [[ -e $build_dir/build.ninja ]]; then
    build -Dcli=enabled
else
    build -Dcli=enabled -Dtests=disabled
fi

devbuf=$build_dir/tools/cli/devbuf
say "devbuf list"
"$devbuf" list

say "A round trip through each device, with docs/examples/quickstart.c"
cc docs/examples/quickstart.c -Iinclude -L"$build_dir/core" -Wl,-rpath,"$build_dir/core" -ldevbuf \
    -o "$build_dir/quickstart"
specs=$("$devbuf" list --json | python3 -c '
import json, sys
for backend in json.load(sys.stdin)["backends"]:
    for device in backend["devices"]:
        print(device["spec"])')

failures=0
while read -r spec; do
    "$build_dir/quickstart" "$spec" || failures=$((failures + 1))
done <<<"$specs"
((failures == 0)) || die "The round trip failed on $failures of the devices"
say "Next, try $devbuf --help, or install with: meson install -C $build_dir"
