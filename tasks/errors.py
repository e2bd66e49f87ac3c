"""Why an action was refused. Each error's text is one sentence for the person who asked."""


class Refused(Exception):
    pass


class Invalid(Refused):
    """The input is wrong."""


class TooLarge(Invalid):
    """The input is past a stated limit."""


class TooMany(Refused):
    """The sender is past a stated rate."""


class Forbidden(Refused):
    """The actor may not do this."""


class Conflict(Refused):
    """The record's present state does not allow this."""


class StorageAway(Exception):
    """The bucket that holds the files cannot be used for now."""


class LeaseLost(Exception):
    """The Task is no longer this Worker's, which must now do nothing."""
