"""Users' tables: `grid` parses a file, `cells` reads its columns, and `table` makes recordings of the rows."""
