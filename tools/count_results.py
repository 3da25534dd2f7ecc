"""Prints the totals of a run of `meson test` from its testlog.json, and fails if no test ran.

Meson sees only a program's exit status, so a program that skipped most of its cases still counts as passed. The cases
that were skipped inside programs are counted here from the summaries that cmocka, pytest and unittest print.
"""

import json
import re
import sys
from pathlib import Path

SKIPPED_CASES = re.compile(
    r"^\[  SKIPPED \] (?:\S+: )?(\d+) test\(s\)"  # cmocka
    r"|^(?:\d+ \w+, )*(\d+) skipped.* in [\d.]+s"  # pytest
    r"|^(?:OK|FAILED) \(.*skipped=(\d+)",  # unittest
    re.MULTILINE,
)


def count_skipped_cases(output: str) -> int:
    return sum(int("".join(groups)) for groups in SKIPPED_CASES.findall(output))


def main() -> int:
    tests = [json.loads(line) for line in Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()]
    passed = sum(test["result"] in ("OK", "EXPECTEDFAIL") for test in tests)
    skipped = sum(test["result"] == "SKIP" for test in tests)
    skipped_cases = sum(count_skipped_cases(f"{test.get('stdout', '')}\n{test.get('stderr', '')}") for test in tests)
    print(f"{passed} passed, {len(tests) - passed - skipped} failed, {skipped} skipped")
    print(f"Cases skipped inside those programs: {skipped_cases}")
    return 0 if tests else 1


if __name__ == "__main__":
    sys.exit(main())
