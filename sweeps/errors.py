"""A failure that is not the input's fault."""


class RunError(RuntimeError):
    """The run can't go on. What has finished is stored, and the message names the remedy."""
