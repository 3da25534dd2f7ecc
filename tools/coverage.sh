#!/usr/bin/env bash
# Usage: tools/coverage.sh [-DOPTION=VALUE...] [ARGUMENTS OF meson test...]
#
# Builds devbuf with gcc's line counters in $BUILD_DIR (by default build-coverage/), runs its tests, and prints the line
# coverage of the core, each library and each plugin. Fails if a test fails or a part is below 90%. The lines that never ran are
# listed in meson-logs/coverage.txt there.
#
#   tools/coverage.sh --no-suite slow
# shellcheck source=tools/common.sh
. "$(dirname "$0")/common.sh"

[[ ${1-} != --help ]] || { print_help && exit; }
[[ -n ${BUILD_DIR-} ]] || build_dir=$PWD/build-coverage
logs=$build_dir/meson-logs

need_packages gcovr
# Counts add up from run to run.
[[ ! -d $build_dir ]] || find "$build_dir" -name '*.gcda' -delete
status=0
# Without atomic counters, threads lose counts, and gcov derives wrong ones from the rest.
BUILD_DIR=$build_dir tools/test.sh -Dbuildtype=plain -Db_coverage=true -Dc_args=-fprofile-update=atomic "$@" || status=$?

say "Counting lines"
gcovr --root . --filter core/ --filter libs/ --filter plugins/ --txt "$logs/coverage.txt" --json-summary "$logs/coverage.json" \
    "$build_dir/core" "$build_dir/libs" "$build_dir/plugins"

python3 - "$logs/coverage.json" <<'PYTHON'
import collections, json, sys
LEAST_PERCENT = 90
covered, total = collections.Counter(), collections.Counter()
with open(sys.argv[1], encoding="utf-8") as summary:
    for file in json.load(summary)["files"]:
        folders = file["filename"].split("/")
        part = "core" if folders[0] == "core" else "/".join(folders[:2])
        covered[part] += file["line_covered"]
        total[part] += file["line_total"]
short = [part for part in sorted(total) if 100 * covered[part] < LEAST_PERCENT * total[part]]
for part in sorted(total):
    print(f"{part:16}{covered[part] / total[part]:7.1%}  {covered[part]} of {total[part]} lines")
if not total:
    sys.exit("No lines were counted")
if short:
    sys.exit(f"Below {LEAST_PERCENT}%: {', '.join(short)}")
PYTHON
exit "$status"
