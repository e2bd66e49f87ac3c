from contextlib import contextmanager

from django.db import connection


@contextmanager
def statements():
    """The SQL that this thread sends. Django's own capture has no text for a prepared statement."""
    sent = []

    def note(execute, sql, *rest):
        sent.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        yield sent
