"""Read and write users' tables.

Reading is linear, and each step runs once:

    read_file -> select_layout -> resolve_columns -> validate_rows

`sources` runs the first two steps and `read` the last two. The result then becomes a `Study`.
"""
