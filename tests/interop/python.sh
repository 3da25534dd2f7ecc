#!/bin/sh
# Runs the Python that run.sh installs. If that is missing, it runs the one of tools/test.sh, or else the system's.
python=${XDG_CACHE_HOME:-$HOME/.cache}/devbuf/interop-python/bin/python
[ -x "$python" ] || python=${XDG_CACHE_HOME:-$HOME/.cache}/devbuf/python/bin/python
[ -x "$python" ] || python=python3
exec "$python" "$@"
