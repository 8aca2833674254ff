"""What every layer uses. Nothing here knows a table, a method or a file."""
