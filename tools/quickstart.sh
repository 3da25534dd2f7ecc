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

# PoCL and Mesa give a machine with no OpenCL or Vulkan driver a device to try.
drivers=()
compgen -G '/etc/OpenCL/vendors/*.icd' >/dev/null || drivers+=(pocl-opencl-icd)
compgen -G '/etc/vulkan/icd.d/*.json' >/dev/null || compgen -G '/usr/share/vulkan/icd.d/*.json' >/dev/null ||
    drivers+=(mesa-vulkan-drivers)
need_build_tools "${drivers[@]}"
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
