# shellcheck shell=bash disable=SC2034,SC2154
# What tools/gpu-check.sh needs to build with no network: the wraps' archives, and the Python wheels of Meson, Ninja and
# cuda.h, and Khronos's headers. Each is used only where the machine lacks its own.

package_dir=$PWD/subprojects/packagecache
wheels=(meson==1.13.1 ninja==1.11.1.4 nvidia-cuda-runtime==13.0.96)
portable_headers=$package_dir/khronos-headers.tar.gz
header_options=()

wrap_names() {
    basename -s .wrap subprojects/*.wrap
}

wrap_value() {
    sed -n "s/^$2 = //p" "subprojects/$1.wrap"
}

has_archive() {
    echo "$(wrap_value "$1" source_hash)  $package_dir/$(wrap_value "$1" source_filename)" |
        sha256sum --check --status 2>/dev/null
}

has_wheel() {
    compgen -G "$package_dir/$1-*.whl" >/dev/null
}

# Debian keeps each upstream archive beside its binary packages, so apt knows a near mirror of it.
fetch_from_debian() {
    local file address
    file=$(wrap_value "$1" source_filename)
    address=$({ apt-get download --print-uris "lib$1-dev" || apt-get download --print-uris "$1-dev"; } 2>/dev/null |
        cut -d "'" -f 2) && [[ $address ]] || return
    /usr/lib/apt/apt-helper -o APT::Sandbox::User="$(id -un)" download-file \
        "${address%/*}/$(sed -E '/\.orig\./!s/-([0-9.]+)\.tar/_\1.orig.tar/' <<<"$file")" "$scratch/$file" \
        "SHA256:$(wrap_value "$1" source_hash)" >/dev/null 2>&1 && mv "$scratch/$file" "$package_dir"
}

fetch_from_upstream() {
    python3 -c 'import socket, sys, urllib.request as r; socket.setdefaulttimeout(30); r.urlretrieve(*sys.argv[1:])' \
        "$(wrap_value "$1" source_url)" "$package_dir/$(wrap_value "$1" source_filename)"
}

prepare_packages() {
    local name wheel
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    mkdir -p "$package_dir"
    for name in $(wrap_names); do
        has_archive "$name" || fetch_from_debian "$name" || fetch_from_upstream "$name" || true
        has_archive "$name" || die "Cannot get $(wrap_value "$name" source_url) with the hash in subprojects/$name.wrap"
    done
    for wheel in "${wheels[@]}"; do
        name=${wheel%==*}
        has_wheel "${name//-/_}" || cache_pip download --no-deps --only-binary :all: --dest "$package_dir" "$wheel" ||
            die "Cannot get $wheel with pip"
    done
    need_packages libvulkan-dev ocl-icd-opencl-dev
    tar -czf "$portable_headers" -C /usr/include --exclude '*.hpp' vulkan vk_video CL ||
        die "Cannot pack the headers of Vulkan and OpenCL"
    say "Prepared in $package_dir: $(cd "$package_dir" && echo *)"
}

has_cuda_header() {
    has_cuda_toolkit || [[ -e $cuda_header_dir/cuda.h ]]
}

# Names everything that the build would lack, and fails if there is any.
check_packages() {
    local name dependency missing=() complete=true
    for name in cc "$python"; do
        command -v "$name" >/dev/null || { say "Missing, and to be installed: $name" && complete=false; }
    done
    meson_is_new_enough || has_wheel meson || missing+=(Meson)
    command -v ninja >/dev/null || has_wheel ninja || missing+=(Ninja)
    has_cuda_header || has_wheel nvidia_cuda_runtime || missing+=("CUDA 13's cuda.h")
    for name in $(wrap_names); do
        dependency=$(sed -n '/^\[provide\]/{n;s/ =.*//p}' "subprojects/$name.wrap")
        has_archive "$name" || { ! $rehearsal && pkg-config --exists "$dependency" 2>/dev/null; } ||
            missing+=("$(wrap_value "$name" source_filename)")
    done
    if ((${#missing[@]})); then
        say "Missing: $(printf '%s; ' "${missing[@]}")run tools/gpu-check.sh --prepare where there is a network," \
            "and copy subprojects/packagecache/ here"
        complete=false
    fi
    $complete
}

unpack_wheel() {
    "$python" -m zipfile --extract "$(compgen -G "$package_dir/$1-*.whl" | head -n 1)" "$2"
}

# Unpacks into the build folder the tools that this machine lacks, and sets PATH and header_options to use them.
unpack_missing_tools() {
    local tools=$build_dir/unpacked
    mkdir -p "$tools/bin"
    if ! meson_is_new_enough; then
        unpack_wheel meson "$tools/bin" || return
        printf '#!%s\nimport sys\nfrom mesonbuild.mesonmain import main\nsys.exit(main())\n' "$(command -v "$python")" \
            >"$tools/bin/meson"
        chmod +x "$tools/bin/meson"
    fi
    if ! command -v ninja >/dev/null; then
        unpack_wheel ninja "$tools/ninja" && install "$tools"/ninja/*.data/scripts/ninja "$tools/bin" || return
    fi
    PATH=$tools/bin:$PATH
    if ! has_cuda_header; then
        unpack_wheel nvidia_cuda_runtime "$tools" || return
        header_options=("-Dtoolkit_include=$tools/nvidia/cu13/include")
    elif ! has_cuda_toolkit; then
        header_options=("-Dtoolkit_include=$cuda_header_dir")
    fi
}
