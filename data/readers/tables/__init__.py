"""Users' tables: `grid` parses a file, `table` reads its columns, and `assemble` makes recordings of tables."""
