"""The error that users can put right themselves."""


class InputError(ValueError):
    """Bad usage or input. The message names the file, line or argument, and the cause."""
