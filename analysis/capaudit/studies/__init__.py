"""The built-in studies, with one adapter module per data set."""
