"""The error that a person can act on."""


class TurfwatchError(Exception):
    """Input or a setting is wrong. The message is one line that names the cause and, where it can, the fix."""
