# Snakemake reads this on every call, also beside --profile. So it holds nothing about the machine.
keep-going: true # a data set that cannot be had does not stop the others
rerun-incomplete: true # after a kill, the same command finishes the work
scheduler: greedy # the default starts a solver for each round
# Not `code`, which is a script's modification time. Each rule has a digest of its code as a param.
rerun-triggers: [mtime, params, input, software-env]
