#!/bin/sh
# Runs pytest with the Python that tools/test.sh prepares, or else with the system's. Status 77 means "skipped".
for python in "${XDG_CACHE_HOME:-$HOME/.cache}/devbuf/python/bin/python" python3; do
    if "$python" -c 'import sys, importlib.util as u; sys.exit(not (u.find_spec("numpy") and u.find_spec("pytest")))'; then
        exec "$python" -m pytest "$@"
    fi
done
echo "These tests need pytest and NumPy, which tools/test.sh installs"
exit 77
