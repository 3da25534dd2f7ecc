#!/bin/sh
# Runs the Python that run.sh installs, or the system's if that is not installed yet.
python=${XDG_CACHE_HOME:-$HOME/.cache}/devbuf/interop-python/bin/python
[ -x "$python" ] || python=python3
exec "$python" "$@"
