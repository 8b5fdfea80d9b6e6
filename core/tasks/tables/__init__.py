"""The one reader of tables: from lines to cells, and from cells to typed columns."""
