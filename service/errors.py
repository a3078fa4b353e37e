"""The error that the command line reports in one line."""


class UserError(Exception):
    """Something that the user can put right. The message says what was wrong and what to do."""
