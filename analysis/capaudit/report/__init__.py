"""Results for readers: notes, findings, formatted tables, pages, and the writer."""
