"""Answers the questions of tools/gpu-check.sh, a line for each item.

Usage: query.py driver [--simulated]          the driver's file, its CUDA version, and the name of each GPU
       query.py tests BUILD_DIR MATCH EXCEPT  the tests for a GPU whose names match one pattern and not the other
       query.py targets BUILD_DIR             the files that those tests need built
       query.py device LIST BACKEND ANY       the backend's first GPU in devbuf list's JSON; if ANY is true, any device
"""

import ctypes
import json
import re
import sys
from pathlib import Path
from typing import Any

# These test the simulator, the compiler or a machine with no driver, or else have a step of their own.
NOT_FOR_A_GPU = r".*simulator.*|cuda-(no-driver|benchmark-rehearsal|.*kernels-.*)|check-cuda"


def describe_driver(wants_simulator: bool) -> list[str]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(f"There is no NVIDIA driver: {error}")
    count, version, name = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(128)
    result = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if result or not count.value:
        sys.exit(f"The NVIDIA driver offers no GPU (CUDA error {result})")
    names = []
    for ordinal in range(count.value):
        driver.cuDeviceGetName(name, len(name), ordinal)
        names.append(name.value.decode())
    is_simulator = names[0].startswith("Simulated GPU")
    if is_simulator and not wants_simulator:
        sys.exit("libcuda.so.1 is the simulated driver of devbuf's tests; take it out of LD_LIBRARY_PATH")
    if wants_simulator and not is_simulator:
        sys.exit("libcuda.so.1 is a real driver, which a rehearsal must not use; take it out of LD_PRELOAD")
    maps = Path("/proc/self/maps").read_text(encoding="utf-8").splitlines()
    file = next(line.split(maxsplit=5)[5] for line in maps if "/libcuda.so" in line)
    driver.cuDriverGetVersion(ctypes.byref(version))
    return [file, f"{version.value // 1000}.{version.value % 1000 // 10}", *names]


def introspect(build_dir: str, topic: str) -> Any:
    return json.loads((Path(build_dir) / "meson-info" / f"intro-{topic}.json").read_text(encoding="utf-8"))


def gpu_tests(build_dir: str) -> list[Any]:
    return [
        test
        for test in introspect(build_dir, "tests")
        if "cuda" in " ".join([test["name"], *test["suite"]]) and not re.fullmatch(NOT_FOR_A_GPU, test["name"])
    ]


def test_names(build_dir: str, wanted: str, unwanted: str) -> list[str]:
    names = [test["name"] for test in gpu_tests(build_dir)]
    return [name for name in names if re.fullmatch(wanted, name) and not re.fullmatch(unwanted, name)]


def targets(build_dir: str) -> list[str]:
    needed = {target for test in gpu_tests(build_dir) for target in test["depends"]}
    files = [target["filename"][0] for target in introspect(build_dir, "targets") if target["id"] in needed]
    return [str(Path(file).relative_to(build_dir)) for file in files]


def first_device(list_file: str, backend: str, takes_any: bool) -> list[str]:
    backends = json.loads(Path(list_file).read_text(encoding="utf-8"))["backends"]
    devices = [device for listed in backends if listed["name"] == backend for device in listed["devices"]]
    return [device["spec"] for device in devices if takes_any or device.get("type") in ("discrete", "integrated")][:1]


def answer(arguments: list[str]) -> list[str]:
    if arguments in (["driver"], ["driver", "--simulated"]):
        return describe_driver(wants_simulator=len(arguments) == 2)
    if len(arguments) == 4 and arguments[0] == "tests":
        return test_names(*arguments[1:])
    if len(arguments) == 2 and arguments[0] == "targets":
        return targets(arguments[1])
    if len(arguments) == 4 and arguments[0] == "device":
        return first_device(arguments[1], arguments[2], takes_any=arguments[3] == "true")
    sys.exit(__doc__)


if __name__ == "__main__":
    for item in answer(sys.argv[1:]):
        print(item)
