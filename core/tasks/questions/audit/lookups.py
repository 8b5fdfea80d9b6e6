"""What only the database can say of a column. With no database, each gives the careful answer."""

from core.errors import TinySQLError
from core.tasks.questions.query import Condition
from core.tasks.sql.catalog import Column, Table
from core.tasks.sql.database import Database


class Lookups:
    def __init__(self, database: Database | None, table: Table) -> None:
        self._database, self._table = database, table

    def has_blanks(self, column: Column) -> bool:
        return self._finds(f"WHERE {column.token} IS NULL") is not False

    def is_unique(self, column: Column) -> bool:
        """Whether counting its values is counting the rows."""
        repeated = f"GROUP BY {column.token} HAVING COUNT(*) > 1 OR {column.token} IS NULL"
        return not column.repeats and self._finds(repeated) is False

    def lacks(self, condition: Condition) -> bool | None:
        """Whether no row meets it. None if that cannot be found out."""
        found = self._finds(f"WHERE {' '.join(condition.tokens())}")
        return None if found is None else not found

    def unit(self, column: Column) -> str:
        try:
            units = self._database.units() if self._database else {}
        except TinySQLError:
            return ""
        return units.get((self._table.name, column.name), "")

    def _finds(self, clause: str) -> bool | None:
        sql = f"SELECT 1 FROM {self._table.token} {clause} LIMIT 1"
        try:
            result = self._database and self._database.run(sql)
        except TinySQLError:
            return None
        return bool(result.rows) if result and result.executed and not result.stopped else None
