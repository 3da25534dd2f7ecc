"""One exception for each status of the C API. Where Python has one of the same meaning, that is a base too."""


class Error(Exception):
    """A failure that devbuf reports."""


class InvalidError(Error, ValueError):
    """A bad argument, or a closed object."""


class RangeError(Error, ValueError):
    """The bytes are outside the buffer, or are not committed."""


class NotFoundError(Error, LookupError):
    """No such backend, device, file or tensor."""


class ExistsError(Error):
    """The name or the host memory is already taken."""


class OutOfMemoryError(Error, MemoryError):
    """No memory is left on the device or on the host."""


class UnsupportedError(Error):
    """This backend or device cannot do it."""


class UnavailableError(Error):
    """There is no driver, nobody answers, or the pool sleeps."""


class VersionError(Error):
    """A file, plugin or peer has another version."""


class TimedOutError(Error, TimeoutError):
    """The time ran out. The work goes on."""


class CancelledError(Error):
    """The work was given up before it ran."""


class DeviceLostError(Error):
    """The device has failed for good, or was inherited through a fork."""


class DriverError(Error):
    """Any other failure of a driver."""


class InputOutputError(Error, OSError):
    """A file or a socket failed."""


class FormatError(Error, ValueError):
    """A file is not what it should be."""


class DeniedError(Error, PermissionError):
    """A wrong key, or a write to read-only memory."""


class TruncatedError(Error):
    """A file ends early."""


class MissingFileError(NotFoundError, FileNotFoundError):
    """A model's file or one of its shards does not exist."""


_BY_STATUS: dict[int, type[Error]] = {
    1: InvalidError,
    2: RangeError,
    3: NotFoundError,
    4: ExistsError,
    5: OutOfMemoryError,
    6: UnsupportedError,
    7: UnavailableError,
    8: VersionError,
    9: TimedOutError,
    10: CancelledError,
    11: DeviceLostError,
    12: DriverError,
    13: InputOutputError,
    14: FormatError,
    15: DeniedError,
    16: TruncatedError,
}


def from_status(status: int, text: str) -> Error:
    """The extension calls this to make each exception."""
    return _BY_STATUS.get(status, Error)(text)
