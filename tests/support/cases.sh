# shellcheck shell=bash
# For test scripts whose cases are shell functions. Gives them a folder, $work, that is removed at the end.
# shellcheck source=tools/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../tools/common.sh"

[[ ${1-} != --help ]] || { print_help && exit; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
passed=0
failed=0

# Runs a function with its arguments. The first command that fails ends it, and only then is its output shown.
run_case() {
    local start=$SECONDS status
    set +e
    (
        set -ex
        "$@"
    ) >"$work/case.log" 2>&1
    status=$?
    set -e
    if ((status == 0)); then
        passed=$((passed + 1))
        echo "ok      $* ($((SECONDS - start)) s)"
    else
        failed=$((failed + 1))
        echo "FAILED  $*"
        tail -n 60 "$work/case.log"
    fi
}

finish_cases() {
    echo "$passed passed, $failed failed"
    ((passed > 0 && failed == 0))
}

# Succeeds only if the command fails; `!` would not end a case.
refute() {
    if "$@"; then
        return 1
    fi
}

# Copies the working tree's sources, without builds or fetched subprojects, to the new folder $1.
copy_sources() {
    mkdir "$1"
    cp -r --parents meson.build meson_options.txt pyproject.toml README.md LICENSE core docs include libs plugins tests tools subprojects/*.wrap \
        subprojects/packagefiles "$1"
}

# Makes the folder $1 a git repository with one commit of everything in it.
commit_all() {
    git -C "$1" init --quiet
    git -C "$1" add --all
    git -C "$1" -c user.name=test -c user.email=test@localhost commit --quiet --message Sources
}
