# snakemake all --profile workflow/profiles/slurm
# Memory and run time come from `resources` in config/config.yaml, and double on each retry.
executor: slurm
jobs: 32
local-cores: 2
retries: 2
latency-wait: 30

# default-resources:
#   slurm_account: my-account
#   slurm_partition: my-cpu-partition

# Each training asks for one GPU. On a cluster that has none:
# resources:
#   gpu: 0

# set-resources:
#   train:
#     slurm_partition: my-gpu-partition
#     gpu_model: a100
#   reconstruct: # worthwhile for config/gpu.yaml; by default it runs on a CPU
#     slurm_partition: my-gpu-partition
#     gpu: 1

# Sums are taken in another order with more threads, so the last digits would change.
set-threads:
  prepare: 1
  train: 1
  reconstruct: 1
  evaluate: 1
  controls: 1
