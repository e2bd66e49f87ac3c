class DataError(Exception):
    """A data set cannot be read. The message is one sentence that says where and why."""
