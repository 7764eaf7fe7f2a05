"""The split table: its columns, and what users do with it."""
