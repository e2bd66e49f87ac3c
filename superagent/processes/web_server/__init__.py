"""The HTTP server of web. One event loop does all the waiting for clients, and Django's threads do none.

Gunicorn keeps the processes, and Tornado speaks HTTP. Tornado's own WSGI container would hold each body in memory.
"""
