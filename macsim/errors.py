"""The errors that macsim raises on purpose. Each message names the cause and a remedy."""


class MacsimError(ValueError):
    """The input is at fault: a file, a setting or an array. Commands exit with status 2."""


class CheckFailed(MacsimError):
    """The input was understood, but a check of the result failed. Commands exit with status 1."""
