#!/usr/bin/env python
"""Django's commands, against DATABASE_URL or else the local stack's database."""

import os
import sys

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "superagent.settings")
    execute_from_command_line(sys.argv)
