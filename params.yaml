# With `true`, an unavailable study or metric stops the build.
strict: false

# The rules of the analysis: `default`, or `caparena` for those of that paper's released code.
protocol: default
rounds: 1000
seed: 0

# For every study. The slow metrics' scores on the public studies are read from data/scores/.
metrics:
  [length, bleu1, bleu2, bleu3, bleu4, rouge-l, meteor, cider, cider-nolp,
   spice, capture, embedding, facts, facts.precision, ensemble]

# Your own files go in data/raw/<study>/. docs/pipeline.md lists what an entry can hold:
#   thumb: {scores: [mine.csv]}
#   my-study: {votes: votes.csv, references: references.csv}
studies:
  caparena: {protocol: caparena}
  caparena-published: {}
  controlled: {}
  thumb: {}
  pascal50s: {}
  flickr8k-expert: {}
  flickr8k-cf: {}
  nebula: {}
  imageinwords: {}
  sugarcrepe: {}
  hat: {}
  faithscore: {}
  factvc: {}
  mllm-judge: {by: length}
  llmfao: {}
  coco2015: {}

# Parameters of the notebooks that are not about one study, as in `calibration: {runs: 200}`.
notebooks: {}
