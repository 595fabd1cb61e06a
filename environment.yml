# Conda supplies Python; every package version is pinned once, in requirements.txt.
name: capaudit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - --requirement requirements.txt
