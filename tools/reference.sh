#!/usr/bin/env bash
# Usage: tools/reference.sh
#
# Makes the HTML reference of the installed headers, in reference/html/ of $BUILD_DIR (by default build/). Fails if a
# public declaration, field, enumerator or macro has no comment, or if Doxygen cannot read one. It then proves that
# check on a copy of the headers, in which it plants one of each kind.
# shellcheck source=tools/common.sh
. "$(dirname "$0")/common.sh"

[[ ${1-} != --help ]] || { print_help && exit; }
(($# == 0)) || die "tools/reference.sh takes no arguments"
need_packages doxygen python3
command -v doxygen >/dev/null || die "Doxygen is not installed"

root=$PWD
version=$(sed -n 's/^#define DEVBUF_VERSION_[A-Z]* //p' include/devbuf/env.h | paste -sd .)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Makes the reference of the current folder's headers in the folder $1, and checks it.
make_reference() {
    rm -rf "$1" && mkdir -p "$1" &&
        printf '%s\n' "@INCLUDE = docs/Doxyfile" "PROJECT_NUMBER = $version" "OUTPUT_DIRECTORY = \"$1\"" | doxygen - &&
        python3 "$root/tools/check_reference.py" "$1/xml"
}

# Plants items with no comment in the current folder's headers.
plant() {
    sed -i -e 's/^DEVBUF_END_DECLS$/DEVBUF_API void planted_function(void);\ntypedef int planted_type;\n&/' \
        -e 's/^} devbuf_device_info;/uint64_t planted_field;\n&/' \
        -e 's/^    DEVBUF_CAN_FILL =/planted_enumerator,\n&/' \
        -e 's/^DEVBUF_BEGIN_DECLS$/#define planted_macro 1\n&/' include/devbuf/device.h
    sed -i 's/^  private:$/void planted_method();\n&/' include/devbuf/devbuf.hpp
    echo 'struct planted_struct { int field; };' >include/devbuf/planted_header.h
}

make_reference "$build_dir/reference" || die "The headers' comments are incomplete"

cp -r --parents include docs/Doxyfile docs/reference.dox "$work"
cd "$work"
plant
! make_reference "$work/reference" >report 2>&1 || die "The check passed on headers with missing comments"
for name in planted_{function,type,field,enumerator,macro,method,struct,header.h}; do
    grep -q "$name has no comment" report || die "The check missed $name. It said: $(<report)"
done
say "The check finds every planted omission. The reference is $build_dir/reference/html/index.html"
