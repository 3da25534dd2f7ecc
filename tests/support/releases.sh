# shellcheck shell=bash
# The released commits, and how to build one. Source tools/common.sh first.

# shellcheck disable=SC2034 # for the scripts that source this
releases=(e21baff)

# Unpacks commit $1 in the new folder $2, and builds it in $2/build with the Meson options that follow.
build_release() {
    local commit=$1 folder=$2
    shift 2
    git cat-file -e "$commit^{commit}" &&
        mkdir -p "$folder" &&
        git archive "$commit" | tar -x -C "$folder" &&
        meson setup "$folder/build" "$folder" -Dtests=disabled "$@" &&
        ninja -C "$folder/build"
}
