"""The script of every rule: it calls the function that the rule's `params.step` names.

The function gets the rule's named inputs, outputs and params as keyword arguments.
"""

import sys

from paretovae.replication.execution.step import run_job

sys.exit(run_job(snakemake))  # noqa: F821 - Snakemake defines it
