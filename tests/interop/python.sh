#!/bin/sh
# Runs the Python that run.sh installs or, until it has, the system's.
python=${XDG_CACHE_HOME:-$HOME/.cache}/devbuf/interop-python/bin/python
[ -x "$python" ] || python=python3
exec "$python" "$@"
