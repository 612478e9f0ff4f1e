# When a data set cannot be fetched, the tables that span several sets and the report are still
# built. A second, short run of Snakemake does that, so a run that gets its data is not slowed down.

import json
import subprocess
import tempfile

# These only read the first run's results, so the second never trains or uses a cluster.
SUMMARY_RULES = "table claims findings protocols runs examples figure page all studies robustness"


def get_missing_files():
    """The failed downloads by data set, if nothing else failed and there was no Ctrl-C."""
    scheduler, files = workflow.scheduler, {}
    if scheduler.running or list(scheduler.open_jobs):
        return {}
    if any(job.name != "download" for job in scheduler.failed):
        return {}
    for dataset, file in sorted(
        (job.wildcards.dataset, job.wildcards.file) for job in scheduler.failed
    ):
        files.setdefault(dataset, []).append(file)
    return files


def build_summaries(missing):
    reduced = Catalogue(catalogue.config.model_copy(update={"missing": missing}))
    if targets := Selection(reduced, workflow.dag_settings.targets).get_reachable_targets():
        logger.warning(f"Building the tables and the report without {', '.join(missing)}.")
        with tempfile.NamedTemporaryFile("w", suffix=".json") as overlay:
            json.dump({**OVERLAY, "missing": missing}, overlay)
            overlay.flush()
            command = [sys.executable, "-m", "snakemake", *targets, "--configfile", overlay.name]
            command += ["--snakefile", workflow.main_snakefile]
            command += ["--allowed-rules", *SUMMARY_RULES.split()]
            command += ["--profile", "none", "--cores", "1", "--quiet", "all"]
            command += ["--nolock", "--no-hooks"]  # this run still holds the lock
            command += ["--rerun-triggers", "mtime", "params"]  # not the software environment
            subprocess.run(command, check=False)
    logger.error(reduced.format_missing_notice(missing))


onerror:
    if missing := get_missing_files():
        build_summaries(missing)
