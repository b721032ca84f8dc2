"""The errors that the command line prints without a traceback."""


class SlideSeekError(Exception):
    """A fault whose message names the cause for the user."""


class InputError(SlideSeekError):
    """Bad usage, settings or input files."""
