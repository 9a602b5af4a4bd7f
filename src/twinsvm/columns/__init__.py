"""From the cells of a table to typed columns, and from typed columns to features."""
