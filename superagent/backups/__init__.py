"""A backup is one zip file: a manifest, each table as PostgreSQL's COPY writes it, and the stored files.

It uses COPY because pg_dump must be installed, must be as new as the server, and leaves its settings behind on
PgBouncer's connections.
"""
