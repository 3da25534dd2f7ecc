"""The process's one environment: its backends, and why others are missing."""

import atexit
import os
import threading

from . import _native
from ._arguments import StrPath
from ._paths import packaged

_OPTIONAL_BACKENDS = ("cuda", "opencl", "remote", "vulkan")

_lock = threading.RLock()
_env: _native.Handle | None = None
_extra_plugins: list[bytes] = []


def current() -> _native.Handle:
    """The environment, which is made on first need."""
    global _env
    with _lock:
        if _env is None:
            env = _native.Handle()
            _native.env_create(env)
            for file in _extra_plugins:
                _native.env_load_plugin(env, file)
            _env = env
        return _env


def load_plugin(file: StrPath) -> None:
    """Adds the backends of a plugin that is not on DEVBUF_PLUGIN_PATH."""
    path = os.fsencode(os.path.abspath(file))
    _native.env_load_plugin(current(), path)
    _extra_plugins.append(path)


def backends() -> list[str]:
    """The names of the backends whose plugins have loaded. This starts no driver."""
    return _native.env_backends(current())


def built_parts() -> dict[str, str]:
    """What the build said about each optional part: "yes", or "no: " and the reason."""
    lines = packaged("parts.txt").read_text(encoding="utf-8").splitlines()
    return {name: outcome for name, _, outcome in (line.partition("=") for line in lines)}


def missing_backends() -> dict[str, str]:
    """Why each backend that was not built, or whose plugin did not load, is missing."""
    reasons = {
        name: f"it was not built: {outcome.removeprefix('no: ')}"
        for name, outcome in built_parts().items()
        if name in _OPTIONAL_BACKENDS and outcome.startswith("no")
    }
    for file, reason in _native.env_failed_plugins(current()):
        name = os.path.basename(file).removeprefix("devbuf-").removesuffix(".so")
        reasons[name] = f"its plugin did not load: {reason}"
    present = backends()
    return {name: reason for name, reason in reasons.items() if name not in present}


def _forget() -> None:
    """A forked child lacks the environment's threads, so it makes its own. Devices keep theirs alive."""
    global _env, _lock
    _env, _lock = None, threading.RLock()


os.register_at_fork(after_in_child=_forget)
atexit.register(_native.begin_shutdown)
