# conda env create -f environment.yml
# Snakemake is not on conda-forge, so pip installs the same pinned packages as `make` does.
name: paretovae
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.14
  - pip
  - pip:
      - -c constraints.txt
      - -e .[tensorboard,workflow]
      - ./workflow/hook
