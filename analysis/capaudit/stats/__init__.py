"""Statistical estimators on arrays. Shapes use N for rows, M for models and R for rounds."""
