"""User-facing exceptions, which commands report by their message, without a traceback."""


class ParetoVAEError(Exception):
    """A failure that the user can fix. The message names the cause."""


class InputError(ParetoVAEError, ValueError):
    """A setting, an array or a file that cannot be used."""


class PluginError(InputError):
    """A plug-in is missing, raised an exception or returned an invalid value."""


class DivergedError(ParetoVAEError, FloatingPointError):
    """The training loss became non-finite."""
