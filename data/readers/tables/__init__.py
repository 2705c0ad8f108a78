"""Users' tables: `grid` and `formats` parse a file, `cells` reads its columns, and `table` makes recordings."""
