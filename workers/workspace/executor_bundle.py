"""The executor packed as one executable zip file, which needs only Python and git."""

import io
import zipfile
from functools import cache

from workers.executor.sandbox import PACKAGE

_START = """import sys
if sys.version_info < (3, 11):
    sys.exit("The executor needs Python 3.11 or later.")
from executor.__main__ import main
main()
"""


@cache
def content() -> bytes:
    file = io.BytesIO(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__main__.py", _START)
        for source in sorted(PACKAGE.rglob("*.py")):
            archive.writestr(str(source.relative_to(PACKAGE.parent)), source.read_bytes())
    return file.getvalue()
