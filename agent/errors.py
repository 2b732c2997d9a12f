"""The two ways in which a command refuses. Each message is one line that names the cause."""


class InputError(Exception):
    """A file, frame or peer that cannot be used. Other inputs go on; the exit status is 1."""


class UsageError(Exception):
    """Wrong options or configuration. The exit status is 2."""
