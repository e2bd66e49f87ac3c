"""The web process's HTTP server. One event loop waits for all clients, so a slow client never occupies a thread.

Gunicorn manages the processes, and Tornado parses HTTP. Tornado's own WSGI container would keep each body in memory.
"""
