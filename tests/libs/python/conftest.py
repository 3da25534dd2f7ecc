from collections.abc import Iterator

import devbuf
import pytest

SPECS = ["cpu", "cpu?strict=on", "opencl:0?zero_copy=off", "cuda:0"]


def open_or_skip(spec: str) -> devbuf.Device:
    backend = spec.partition("?")[0].partition(":")[0]
    if not any(info.spec.startswith(backend) for info in devbuf.devices()):
        pytest.skip(f"there is no {backend} device")
    return devbuf.Device(spec)


@pytest.fixture(params=SPECS)
def device(request: pytest.FixtureRequest) -> Iterator[devbuf.Device]:
    with open_or_skip(request.param) as opened:
        yield opened


@pytest.fixture
def cpu() -> devbuf.Device:
    return devbuf.Device("cpu")


@pytest.fixture
def cuda() -> devbuf.Device:
    return open_or_skip("cuda:0")
