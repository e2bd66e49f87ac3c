"""The layout and manifest of a backup file."""

from datetime import datetime

from psycopg import sql
from pydantic import BaseModel

MANIFEST = "manifest.json"
TABLES = "tables/"
FILES = "files/"


class Table(BaseModel):
    name: str
    columns: list[str]
    rows: int = 0

    def copy_statement(self, direction: str) -> sql.Composed:
        columns = sql.SQL(", ").join(map(sql.Identifier, self.columns))
        return sql.SQL("COPY {} ({}) {}").format(sql.Identifier(self.name), columns, sql.SQL(direction))


class Manifest(BaseModel):
    made_at: datetime
    # Each app's latest migration.
    migrations: dict[str, str]
    tables: list[Table]
    files: int
    # A text encrypted with the secret key, so that a restore can check that it has the same key.
    key_check: str

    def __str__(self) -> str:
        rows = {table.name: table.rows for table in self.tables}
        counts = f"Tasks: {rows.get('tasks_task', 0):,}, rows: {sum(rows.values()):,}, files: {self.files:,}"
        return f"the data as of {self.made_at:%Y-%m-%d %H:%M:%S} UTC ({counts})"
