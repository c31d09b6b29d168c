"""The error that stands for a mistake which the user can mend."""


class SteerscopeError(ValueError):
    """Its message names the cause and the remedy. The command line prints it without a traceback."""
