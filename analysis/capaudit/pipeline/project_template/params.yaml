# With `true`, an unavailable study or metric stops the build.
strict: false

protocol: default
rounds: 1000
seed: 0

# For every study. With the `models` extra, you can add spice, capture, embedding, facts and ensemble.
metrics:
  - length
  - bleu4
  - rouge-l
  - meteor
  - cider
  # - metrics/example.py:word_f1

# A study's files are in data/raw/<study>/. Add a public study by its name, as in `thumb: {}`.
studies:
  my-study:
    title: My study
    votes: votes.csv
    references: references.csv

notebooks: {}
