"""The size limits of input. Input past a limit is refused before it is processed."""

MAX_FILE_BYTES = 4_000_000_000
MAX_ROWS = 10_000_000
MAX_MODELS = 1_000
MAX_CAPTION_CHARACTERS = 50_000
# A table of more than MAX_SPARSE_CELLS cells needs a value in 1 of every MAX_SPARSITY cells.
MAX_SPARSE_CELLS = 2_000_000
MAX_SPARSITY = 50
# A compressed file may expand to MAX_EXPANSION_RATIO times its size, or to its format's allowance.
MAX_EXPANSION_RATIO = 100
GZIP_ALLOWANCE_BYTES = 20_000_000
WORKBOOK_ALLOWANCE_BYTES = 100_000_000
# Parquet stores a repeated text once, so ordinary files have high ratios.
PARQUET_ALLOWANCE_BYTES = 250_000_000
# A list of judgments repeats its row's texts once for each item.
MAX_REPEATED_CHARACTERS = 250_000_000
