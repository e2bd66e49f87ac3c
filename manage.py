#!/usr/bin/env python
"""Django's commands, against DATABASE_URL or else the running local stack's database."""

import os
import sys

from django.core.management import execute_from_command_line
from django.db import OperationalError

from superagent.stack import StackError

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "superagent.settings")
    try:
        import superagent.celery  # noqa: F401  wake-ups go through Celery's default app

        execute_from_command_line(sys.argv)
    except StackError as error:
        sys.exit(f"Error: {error}")
    except OperationalError as error:
        if "--traceback" in sys.argv:
            raise
        sys.exit(f"Error: cannot use the database: {str(error).splitlines()[0]}")
