"""One exception for each status of the C API."""


class Error(Exception):
    """The base of all that the library raises."""


class ArgumentError(Error, ValueError):
    """The call itself is wrong: an unknown name, a setting out of range."""


class FileError(Error, OSError):
    """A file cannot be opened, read or written."""


class FormatError(Error, ValueError):
    """The model is damaged, or wrong for any input."""


class UnsupportedError(Error):
    """Valid, but beyond this build or past one of its limits."""


class InputError(Error, ValueError):
    """An input is missing, or does not suit the model."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device has too little memory."""


class DeviceError(Error):
    """The chosen device or instruction set is missing, or has failed."""


class InternalError(Error):
    """A fault in onnxrun."""


class CancelledError(Error):
    """The run was cancelled, or passed its time limit."""
