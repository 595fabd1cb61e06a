# Tracked results are `persist: true`, so that DVC never deletes what this machine may be unable
# to rebuild. data/raw/ may hold votes and paid verdicts, so a study's directory is only a dependency.
vars:
  - package: analysis/capaudit
  - run: python -m capaudit stage

stages:
  # `capaudit fetch` and `make paper` refresh the list of models.
  prepare:
    cmd: ${run} prepare
    deps: [requirements.txt]
    params: [metrics, studies]
    outs:
      - data/raw/.watched: &untracked {cache: false}
      - data/derived/models.json: *untracked

  # data/scores/ is no dependency: this stage refreshes it, and a stored score equals a computed one.
  score:
    foreach: ${studies}
    do:
      cmd: ${run} score ${key}
      deps:
        - data/raw/${key}
        - data/derived/models.json
        - data/published
        - ${package}/api
        - ${package}/evaluation
        - ${package}/metrics
        - ${package}/pipeline
        - ${package}/studies
        - ${package}/study.py
        - ${package}/tables
        - requirements.txt
      params: [strict, protocol, metrics, "studies.${key}"]
      outs:
        - data/derived/${key}: *untracked

  # The study notebooks that the study's data allow.
  analyse:
    foreach: ${studies}
    do:
      cmd: ${run} analyse ${key}
      deps:
        - notebooks/study
        - data/raw/${key}
        - data/derived/${key}
        - data/published
        - ${package}
        - requirements.txt
      params: [protocol, rounds, seed, "studies.${key}"]
      outs:
        - figures/${key}: &tracked {cache: false, persist: true}
        - build/executed/${key}: *untracked

  # Kernels take notebooks from both ends, so the slowest are first and last.
  general:
    cmd: ${run} notebooks paragraphs tutorial auto probes calibration
    deps:
      - notebooks/general/00_tutorial.ipynb
      - notebooks/general/08_probes.ipynb
      - notebooks/general/09_paragraphs.ipynb
      - notebooks/general/10_auto.ipynb
      - notebooks/general/11_calibration.ipynb
      - data/derived/models.json
      - data/published
      - data/raw/opera
      - data/raw/imageinwords
      - examples
      - ${package}
      - requirements.txt
    params: [notebooks]
    outs:
      - figures/general/probes: *tracked
      - figures/general/training: *tracked
      - figures/general/paragraphs: *tracked
      - figures/general/auto: *tracked
      - figures/general/calibration: *tracked
      - build/executed/general/tutorial.ipynb: *untracked
      - build/executed/general/probes.ipynb: *untracked
      - build/executed/general/paragraphs.ipynb: *untracked
      - build/executed/general/auto.ipynb: *untracked
      - build/executed/general/calibration.ipynb: *untracked

  across:
    cmd: ${run} notebooks across
    deps:
      - notebooks/general/12_across.ipynb
      - figures
      - ${package}
      - requirements.txt
    outs:
      - paper/generated/across: *tracked
      - build/executed/general/across.ipynb: *untracked

  paper:
    cmd: ${run} paper
    deps:
      - figures
      - paper/generated/across
      - paper/paper.typ
      - paper/own.typ
      - paper/appendix.typ
      - paper/support.typ
      - paper/references.yml
      - data/derived
      - data/published
      - ${package}
      - requirements.txt
    params: [studies]
    outs:
      - paper/paper.pdf: *tracked
      - paper/generated/claims.json: *tracked
      - paper/generated/numbers.json: *tracked
      - paper/generated/contents.json: *tracked
      - build/latex: *untracked

  claims:
    cmd: ${run} notebooks claims
    deps:
      - notebooks/general/13_claims.ipynb
      - paper/generated/claims.json
      - ${package}
      - requirements.txt
    outs:
      - build/executed/general/claims.ipynb: *untracked

  site:
    cmd: ${run} site
    deps:
      - build/executed
      - ${package}
      - requirements.txt
    outs:
      - notebooks/executed: *tracked
      - build/notebooks: *untracked
