#!/usr/bin/env bash
# Usage: tests/install/run.sh [CASE...]
#
# Installs the finished build in $BUILD_DIR (by default build/), moves the copy, and uses it as outside projects do.
# The build must have every part, and no sanitizer.
# shellcheck source=tests/support/cases.sh
. "$(dirname "$0")/../support/cases.sh"

need_build_tools git g++ cmake binutils
meson install -C "$build_dir" --no-rebuild --quiet --destdir "$work/staged"
mv "$(dirname "$(find "$work/staged" -type d -name include)")" "$work/moved"
prefix=$work/moved
lib_dir=$(dirname "$(find "$prefix" -name libdevbuf.so)")
mapfile -t libraries < <(basename -s .pc "$lib_dir"/pkgconfig/*.pc)
# The allocator hooks are only ever loaded by name, so they are shared only.
mapfile -t archives < <(printf '%s\n' "${libraries[@]}" | grep -vx devbuf-allocator)
export PKG_CONFIG_PATH=$lib_dir/pkgconfig
unset LD_LIBRARY_PATH DEVBUF_PLUGIN_PATH

exported_symbols() {
    nm --dynamic --defined-only --format=just-symbols "$1"
}

dynamic_entries() {
    readelf --dynamic "$1" | sed -En "s/.*\(($2)\).*\[(.*)\]$/\2/p"
}

# Runs cc with the flags that pkg-config gives for the words in $1.
cc_with() {
    local flags
    flags=$(xargs pkg-config <<<"$1")
    xargs cc -std=c11 -Wall -Wextra -Werror "${@:2}" <<<"$flags"
}

# Runs a build of docs/examples/quickstart.c from an empty folder.
round_trips() {
    [[ $(cd "$(mktemp -dp "$work")" && "$@" cpu:1) == "cpu:1: there and back" ]]
}

libraries_are_shared_and_static_with_a_soname() {
    local name
    [[ ${libraries[*]} == *devbuf-weights* ]]
    for name in "${libraries[@]}"; do
        [[ $(dynamic_entries "$lib_dir/lib$name.so" SONAME) == "lib$name.so.0" ]]
        [[ -e $lib_dir/lib$name.so.0 ]]
    done
    for name in "${archives[@]}"; do
        [[ -f $lib_dir/lib$name.a ]]
    done
}

core_needs_only_the_c_library() {
    dynamic_entries "$lib_dir/libdevbuf.so" NEEDED >"$work/needed"
    refute grep -vE '^(libc|libpthread|libdl|ld-linux.*)\.so' "$work/needed"
}

libraries_export_only_what_the_headers_declare() {
    local library
    grep -rhoE '\bdevbuf_\w+' "$prefix/include" | sort -u >"$work/declared"
    for library in "$lib_dir"/lib*.so; do
        exported_symbols "$library" >"$work/exported"
        [[ -s $work/exported ]]
        refute grep -vxFf "$work/declared" "$work/exported"
    done
}

# Visibility does not reach into an archive: any other global name could clash with the program's own.
archives_define_only_prefixed_names() {
    nm --extern-only --defined-only --format=just-symbols "$lib_dir"/*.a >"$work/defined"
    refute grep -vE '^(devbuf_|dv[a-z]_|$)|:$' "$work/defined"
}

plugins_export_one_symbol_and_link_nothing_of_the_core() {
    local folder plugin
    for folder in plugins/*/; do
        plugin=$lib_dir/devbuf/devbuf-$(basename "$folder").so
        [[ $(exported_symbols "$plugin") == devbuf_plugin_v1 ]]
        nm --dynamic --undefined-only "$plugin" >"$work/wanted"
        dynamic_entries "$plugin" NEEDED >>"$work/wanted"
        refute grep -E 'devbuf|libcuda|libvulkan' "$work/wanted"
    done
}

# Builds a copy of the plugin $1's folder, and of the header-only helpers, with the flags that follow. It may use no
# symbol that those flags do not give it.
build_plugin() {
    cp -r "plugins/$1" "$work/$1"
    cp -r core/support "$work/$1/support"
    cc_with '--cflags devbuf' -D_GNU_SOURCE -shared -fPIC -fvisibility=hidden -pthread -Wl,--no-undefined \
        -Wno-missing-field-initializers -I"$work/$1" -o "$work/plugins/$1.so" "$work/$1"/*.c "${@:2}"
}

plugins_build_alone() {
    local folder
    mkdir "$work/plugins"
    build_plugin cpu
    build_plugin cuda -isystem /usr/local/cuda/include -isystem "$cuda_header_dir" -ldl
    build_plugin opencl -lOpenCL
    build_plugin vulkan -ldl
    build_plugin remote -lssl -lcrypto

    DEVBUF_PLUGIN_PATH=$work/plugins "$prefix/bin/devbuf" list --json >"$work/list.json"
    for folder in plugins/*/; do
        grep -E "\"plugin\": *\"$work/plugins/$(basename "$folder").so\"" "$work/list.json"
    done
}

headers_compile_alone_as_c11_and_cxx17() {
    local header flags
    read -ra flags <<<"-fsyntax-only -Wall -Wextra -Wpedantic -Werror $(pkg-config --cflags "${libraries[@]}" |
        sed 's/-I/-isystem/2g')"
    for header in "$prefix"/include/devbuf/{,compat/}*.h; do
        # Twice, for its include guard.
        printf '#include "%s"\n' "$header" "$header" >"$work/header.c"
        cc -std=c11 "${flags[@]}" "$work/header.c"
        c++ -std=c++17 "${flags[@]}" -xc++ "$work/header.c"
    done
}

nothing_of_the_tests_is_installed() {
    find "$prefix" -not -type d -printf '%P\n' >"$work/installed"
    refute grep -vE -e '^bin/devbuf$' -e '^include/devbuf/' -e '^share/(man/man1/devbuf\.1$|devbuf/)' \
        -e '/libdevbuf(-[a-z]+)?\.(a|so[.0-9]*)$' -e '/pkgconfig/devbuf(-[a-z]+)?\.pc$' \
        -e '/cmake/devbuf/devbuf-config(-version)?\.cmake$' \
        -e "/devbuf/devbuf-($(basename -a plugins/*/ | paste -sd '|'))\.so$" "$work/installed"
}

nothing_points_back_to_the_build() {
    local file
    for file in "$prefix"/bin/* "$lib_dir"/*.so "$lib_dir"/devbuf/*.so; do
        dynamic_entries "$file" 'RUNPATH|RPATH'
    done | tr : '\n' >"$work/paths"
    refute grep -v '^[$]ORIGIN' "$work/paths"
}

command_finds_its_plugins() {
    local folder
    "$prefix/bin/devbuf" list --json >"$work/list.json"
    for folder in plugins/*/; do
        grep -E "\"plugin\": *\"$prefix/.*/devbuf-$(basename "$folder").so\"" "$work/list.json"
    done
}

pkg_config_links_the_shared_library() {
    cc_with "--cflags --libs devbuf" docs/examples/quickstart.c -o "$work/shared" \
        -Wl,-rpath,"$(pkg-config --variable=libdir devbuf)"
    round_trips "$work/shared"
}

# Every member of each archive is linked, so the .pc file must name all that any of them needs.
pkg_config_links_the_static_libraries() {
    local name flags
    for name in "${archives[@]}"; do
        flags=$(pkg-config --cflags --libs --static "$name" | sed -E 's/-l(devbuf[a-z-]*)/-l:lib\1.a/g')
        xargs cc docs/examples/quickstart.c -o "$work/static" -Wl,--whole-archive "$lib_dir/lib$name.a" \
            -Wl,--no-whole-archive <<<"$flags"
        refute grep devbuf <<<"$(dynamic_entries "$work/static" NEEDED)"
        round_trips env DEVBUF_PLUGIN_PATH="$(pkg-config --variable=plugindir devbuf)" "$work/static"
    done
}

cmake_links_shared_and_static() {
    cp -r tests/install/cmake "$work"
    cp docs/examples/quickstart.c "$work/cmake"
    env -u PKG_CONFIG_PATH cmake -S "$work/cmake" -B "$work/cmake/build" -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
    cmake --build "$work/cmake/build"
    round_trips "$work/cmake/build/shared"
    refute grep devbuf <<<"$(dynamic_entries "$work/cmake/build/static" NEEDED)"
    round_trips env DEVBUF_PLUGIN_PATH="$lib_dir/devbuf" "$work/cmake/build/static"
}

cmake_finds_the_package_and_every_library() {
    local user=$work/find-package
    cp -r tests/install/find-package "$work"
    cp docs/examples/quickstart.c tests/install/{every_library.c,handles.cpp} "$user"
    env -u PKG_CONFIG_PATH cmake -S "$user" -B "$user/build" -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
    cmake --build "$user/build"
    round_trips "$user/build/shared"
    round_trips env DEVBUF_PLUGIN_PATH="$lib_dir/devbuf" "$user/build/static"
    "$user/build/handles"
    "$user/build/every_library"
    "$user/build/every_archive"
    refute grep devbuf <<<"$(dynamic_entries "$user/build/every_archive" NEEDED)"
}

subproject_from_git_builds_without_cuda_and_opencl() {
    local user=$work/subproject
    copy_sources "$work/repository"
    commit_all "$work/repository"

    cp -r tests/install/subproject "$work"
    cp docs/examples/quickstart.c tests/install/every_library.c "$user"
    mkdir "$user/subprojects"
    # The wrap is the one in the manual.
    sed -n '/^\[wrap-git\]/,/^dependency_names/p' docs/building.md |
        sed "s|URL_OF_THE_REPOSITORY|file://$work/repository|; s/COMMIT_OR_TAG/HEAD/" >"$user/subprojects/devbuf.wrap"
    env -u PKG_CONFIG_PATH meson setup "$user/build" "$user" --force-fallback-for=devbuf -Dbuildtype=plain \
        -Ddevbuf:werror=true -Ddevbuf:cuda=disabled -Ddevbuf:opencl=disabled -Ddevbuf:vulkan=disabled
    ninja -C "$user/build"
    round_trips "$user/build/quickstart"
    "$user/build/every_library"
    [[ ! -e $user/build/subprojects/devbuf/tests/core ]]
    refute "$user/build/quickstart" opencl:0
    refute "$user/build/quickstart" cuda:0
    refute "$user/build/quickstart" vulkan:0
}

configures_with_no_library_and_no_download() {
    local part
    copy_sources "$work/bare"
    printf '%s\n' '[binaries]' "cmake = 'false'" >"$work/bare.ini"
    env -u PKG_CONFIG_PATH PKG_CONFIG_LIBDIR="$work/none" meson setup "$work/bare/build" "$work/bare" \
        --native-file "$work/bare.ini" --wrap-mode=nodownload | tee "$work/summary"
    for part in cli weights tests; do
        grep -iE "^ +$part *: no: .*(Jansson|RapidJSON|cmocka)" "$work/summary"
    done
}

cases=("$@")
(($#)) || cases=(
    libraries_are_shared_and_static_with_a_soname
    core_needs_only_the_c_library
    libraries_export_only_what_the_headers_declare
    archives_define_only_prefixed_names
    plugins_export_one_symbol_and_link_nothing_of_the_core
    plugins_build_alone
    headers_compile_alone_as_c11_and_cxx17
    nothing_of_the_tests_is_installed
    nothing_points_back_to_the_build
    command_finds_its_plugins
    pkg_config_links_the_shared_library
    pkg_config_links_the_static_libraries
    cmake_links_shared_and_static
    cmake_finds_the_package_and_every_library
    subproject_from_git_builds_without_cuda_and_opencl
    configures_with_no_library_and_no_download
)
for name in "${cases[@]}"; do
    run_case "$name"
done
finish_cases
