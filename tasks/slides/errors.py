"""Every reader's failures become one of these."""

from slideseek.configs.errors import InputError


class SlideError(InputError):
    """The file cannot be used as a slide."""


class NotBrightfieldError(SlideError):
    """The file's channels are not red, green and blue."""


class UnknownScaleError(SlideError):
    """A physical scale was asked of a slide that has none."""


class UnreadableRegionError(SlideError):
    """Part of the slide is damaged. The rest can still be read."""
