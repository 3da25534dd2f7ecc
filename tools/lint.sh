#!/usr/bin/env bash
# Usage: tools/lint.sh [FILE...]
#
# Checks the named files, or all that git tracks, with clang-format, clang-tidy, shellcheck, ruff, mypy and
# stubtest, and the whole tree against the include rule.
# clang-tidy checks the C files that $BUILD_DIR (by default build/) compiles, so configure that first.
files=()
(($# == 0)) || [[ $1 == --help ]] || mapfile -t files < <(realpath --relative-to "$(dirname "$0")/.." -- "$@")
# shellcheck source=tools/common.sh
. "$(dirname "$0")/common.sh"

[[ ${1-} != --help ]] || { print_help && exit; }
[[ -e $build_dir/compile_commands.json ]] || die "$build_dir is not configured: run tools/test.sh first"
(($#)) || mapfile -t files < <(git ls-files)
((${#files[@]})) || die "There are no files to check"
need_lint_tools

# Runs a command on the files that match the pattern $1, if there are any.
failed=()
check() {
    local pattern=$1 file chosen=() start=$SECONDS
    shift
    for file in "${files[@]}"; do
        [[ ! $file =~ $pattern ]] || chosen+=("$file")
    done
    ((${#chosen[@]})) || return 0
    "$@" "${chosen[@]}" || failed+=("$1")
    say "$1: ${#chosen[@]} files, $((SECONDS - start)) s"
}

# Given a file that several targets compile, clang-tidy would check it once for each, so keep its first command only.
# The analyzer gets about a fifth of its usual budget for each function: a few files would take most of the time.
tidy() {
    local database=$build_dir/tidy
    mkdir -p "$database"
    python3 - "$build_dir" "$database" "$@" <<'EOF' |
import json, sys
from pathlib import Path
build, database, *files = (Path(argument).resolve() for argument in sys.argv[1:])
commands = json.loads((build / "compile_commands.json").read_text())
first = {(build / command["file"]).resolve(): command for command in reversed(commands)}
(database / "compile_commands.json").write_text(json.dumps(list(first.values())))
sys.stdout.writelines(f"{file}\n" for file in files if file in first)
EOF
        xargs -r -d '\n' -n 4 -P "$(nproc)" clang-tidy -p "$database" --quiet \
            --extra-arg=-fno-caret-diagnostics --extra-arg=-Wno-unknown-warning-option \
            --extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=50000}
}

mypy() {
    "$cache_dir/python/bin/mypy" "$@"
}

# Compares the stubs with the extension itself. A sanitizer's build has none.
stubtest() {
    [[ -e $build_dir/libs/python/devbuf/__init__.py ]] || return 0
    ninja -C "$build_dir" libs/python/devbuf/_native.abi3.so >/dev/null &&
        PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$build_dir/libs/python "$cache_dir/python/bin/python" -m mypy.stubtest \
            --mypy-config-file .mypy.ini --allowlist tests/libs/python/stubtest-allowlist.txt --ignore-unused-allowlist \
            --concise devbuf._native
}

check '\.(c|h|hpp|cc|cpp|cu|cuh|cl)$' clang-format --dry-run -Werror
check '(\.sh|^\.ci/run)$' shellcheck --external-sources
check '\.pyi?$' ruff check --quiet
check '^(libs|tools|docs|tests/abi|tests/examples|tests/libs/python)/.*\.pyi?$' mypy --strict --no-error-summary
check '^libs/python/' stubtest
python3 tools/check_includes.py || failed+=(check_includes)
check '\.c$' tidy
((${#failed[@]} == 0)) || die "Failed: ${failed[*]}"
