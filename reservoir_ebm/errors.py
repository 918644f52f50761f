"""The one error that commands show as a plain message, with no traceback."""


class InputError(ValueError):
    """A file, array or setting cannot be used. The message says what, where and what to do."""
