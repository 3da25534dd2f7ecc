#!/usr/bin/env bash
# Usage: tests/abi/check.sh [--record | CHECK...]
#
# Checks the build in $BUILD_DIR (by default build/) against each recorded release, tests/abi/MAJOR.MINOR/.
# A CHECK is `layout`, `plugin` or a library such as `libdevbuf`; by default, all of them. The build must be finished,
# and have debug information. --record makes that build with every part, and records it under the project's version.
# shellcheck source=tests/support/cases.sh
. "$(dirname "$0")/../support/cases.sh"

need_packages abigail-tools clang pkg-config libopenmpi-dev libvulkan-dev

# The headers in compat/ and kernel/ are compiled into their user, and have no ABI.
find include/devbuf -maxdepth 1 -name '*.h' -printf '#include <devbuf/%P>\n' | LC_ALL=C sort >"$work/headers.c"
read -ra header_options <<<"-Iinclude $(pkg-config --cflags-only-I mpi-c)"

introspect() {
    meson introspect "$build_dir" "--$1" | python3 -c "import json, sys; data = json.load(sys.stdin); print($2)"
}

installed_libraries() {
    introspect installed '*data, sep="\n"' | grep -E '/libdevbuf[^/]*\.so(\.[0-9]+){3}$'
}

# Writes the exported functions of the library $1 to $2. Naming a header that defines no type keeps every struct as a
# bare name, and leaves its fields to layout.c: libabigail takes a private header for a public one of the same name,
# and its rule for appended fields would hide swapped ones.
describe_library() {
    abidw --header-file include/devbuf/devbuf.h --drop-private-types --exported-interfaces-only --drop-undefined-syms \
        --no-architecture --no-corpus-path --no-comp-dir-path --no-elf-needed --no-show-locs --short-locs \
        --no-parameter-names --no-write-default-sizes --type-id-style hash --out-file "$2" "$1"
    grep -q '<function-decl' "$2" || die "$1 has no debug information"
}

# ccache would give back an old dump of the syntax tree after a header has changed.
describe_layout() {
    CCACHE_DISABLE=1 python3 tests/abi/layout.py "$work/headers.c" "${header_options[@]}"
}

record() {
    local release library
    need_test_tools
    build -Dauto_features=enabled -Ddebug=true
    release=tests/abi/$(introspect projectinfo 'data["version"].rpartition(".")[0]')
    rm -rf "$release"
    mkdir -p "$release"
    for library in $(installed_libraries); do
        describe_library "$library" "$release/$(basename "${library%.so*}").abi"
    done
    describe_layout >"$release/layout.def"
    cp -r --parents include/devbuf "$release"
    say "Recorded in $release"
}

library_keeps_its_functions() {
    local library
    library=$(installed_libraries | grep -F "/$2.so") || die "$2 is not built in $build_dir"
    describe_library "$library" "$work/$2.abi"
    abidiff --no-default-suppression --no-added-syms "$1/$2.abi" "$work/$2.abi"
}

headers_keep_their_layout() {
    cc -std=c11 -fsyntax-only -include "$work/headers.c" "${header_options[@]}" -I"$1" tests/abi/layout.c

    # A field in what used to be padding leaves struct_size as it was, so old programs would seem to have set it.
    describe_layout | awk -F '[(), ]+' '
        NR == FNR { if ($1 == "FIELD") known[$2, $3]; else if ($1 ~ /GROWS|FIXED/) size[$2] = $3; next }
        $1 == "FIELD" && !(($2, $3) in known) && $4 < size[$2] + 0 { print $2 "." $3 " is in old padding"; bad = 1 }
        END { exit bad }' "$1/layout.def" -
}

old_plugin_still_conforms() {
    cc -std=c11 -Wall -Wextra -Werror -shared -fPIC -Wl,--no-undefined -I"$1/include" tests/abi/frozen_plugin.c \
        -o "$work/frozen.so"
    "$build_dir/tools/cli/devbuf" check --quick --plugin "$work/frozen.so" 'frozen:1?largest=512MiB'
}

if [[ ${1-} == --record ]]; then
    record
    exit
fi

for release in tests/abi/[0-9]*; do
    [[ -d $release ]] || die "No release is recorded"
    checks=("$@")
    (($#)) || mapfile -t checks < <(printf '%s\n' layout plugin && basename -s .abi "$release"/*.abi)
    for check in "${checks[@]}"; do
        case $check in
        layout) run_case headers_keep_their_layout "$release" ;;
        plugin) run_case old_plugin_still_conforms "$release" ;;
        *) run_case library_keeps_its_functions "$release" "$check" ;;
        esac
    done
done
finish_cases
