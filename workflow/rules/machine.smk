# The cores, GPUs and software that jobs get, so that the documented commands work as typed.

import math
import os

from snakemake.settings.types import DeploymentMethod
from snakemake.utils import available_cpu_count

from paretovae._support.gpus import get_job_capacity, get_visible_gpus
from paretovae.replication.execution import deployment
from paretovae.replication.execution.locks import GPU_SLOTS_VARIABLE

LIMITS = workflow.resource_settings
TRAIN_RULE = workflow.modifier.modify_rulename("train")  # a module's rules can be renamed
GPU_RULES = (TRAIN_RULE, workflow.modifier.modify_rulename("reconstruct"))
GPUS = get_visible_gpus()
GPU_SLOTS = []  # on one machine: each GPU, once for each job that may use it at a time
GPU_LIMIT = workflow.global_resources.get("gpu").value  # that of --resources, or None
NO_GPU_VARIABLE = "PARETOVAE_NO_GPU"  # Snakemake does not pass --resources to a cluster's nodes


def allocate_gpu_slots():
    """Make the `gpu` resource count slots on the first GPU_LIMIT devices, instead of devices.

    A job then starts only when a slot is free, and so holds no core while it waits.
    """
    gpus, jobs_per_gpu = GPUS[:GPU_LIMIT], catalogue.config.jobs_per_gpu
    if gpus and not jobs_per_gpu:
        cores_per_gpu = math.ceil(LIMITS.cores / len(gpus))
        # The rules of a module's parent take the same resource, and expect an entire device.
        jobs_per_gpu = 1 if IS_MODULE else min(get_job_capacity(gpus), cores_per_gpu)
    GPU_SLOTS[:] = gpus * (jobs_per_gpu or 0)
    os.environ[GPU_SLOTS_VARIABLE] = ",".join(GPU_SLOTS)
    workflow.register_resource("gpu", len(GPU_SLOTS))


# Without --cores, Snakemake would stop.
if LIMITS.cores is None and LIMITS.nodes is None:
    LIMITS.cores = available_cpu_count()
    workflow.register_resource("_cores", LIMITS.cores)

if workflow.is_main_process:
    os.environ[NO_GPU_VARIABLE] = "1" if GPU_LIMIT == 0 else ""
    os.environ.pop(GPU_SLOTS_VARIABLE, None)
    if GPUS and LIMITS.nodes is None:
        allocate_gpu_slots()
elif os.environ.get(NO_GPU_VARIABLE):
    workflow.register_resource("gpu", 0)

# The SLURM plugin would submit gpu_model as `--gpus=a100:0` under gpu=0, and it rejects a model
# with a hyphen. It submits the gpu resource verbatim, so that carries such a model instead.
TRAIN_OVERRIDES = LIMITS.overwrite_resources.get(TRAIN_RULE, {})
GPU_MODEL = str(TRAIN_OVERRIDES["gpu_model"].raw) if "gpu_model" in TRAIN_OVERRIDES else ""
if GPU_MODEL and (GPU_LIMIT == 0 or "-" in GPU_MODEL):
    del TRAIN_OVERRIDES._data["gpu_model"]

ENVIRONMENT = "../../environment.yml"
if DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method:
    root = Path(str(workflow.current_basedir)).parents[1]
    if not root.is_dir():
        sys.exit("--use-conda requires a local clone of paretovae, which the environment installs.")
    environments = Path(".snakemake/environments").absolute()
    ENVIRONMENT = str(deployment.write_conda_environment(root, environments))


def request_resource(rule, name):
    """The config's request for a first attempt, doubled on each retry."""

    def get_amount(wildcards, attempt):
        return catalogue.get_resource(rule, get_dataset(wildcards), name) * 2 ** (attempt - 1)

    return get_amount


def has_spare_cores():
    return bool(GPU_SLOTS) and len(GPU_SLOTS) < LIMITS.cores


def request_training_gpu(wildcards):
    """On a cluster one, whatever the submitting host has. `--resources gpu=0` overrides that.

    It is not in the profile, since any --set-resources on the command line would drop it there.
    """
    if "-" in GPU_MODEL and GPU_LIMIT != 0:
        if GPU_LIMIT:
            sys.exit(f"gpu_model={GPU_MODEL} has a hyphen: use --jobs, not --resources gpu=N")
        return f"{GPU_MODEL}:1"
    if workflow.non_local_exec or workflow.remote_exec:
        return 1
    # Dense networks gain the least from a GPU, so they take the cores that would otherwise idle.
    # That depends only on the command and the machine: no race decides a run's device.
    if has_spare_cores() and get_dataset(wildcards).kind in ("graph", "table"):
        return 0
    return 1 if GPUS else 0


def request_reconstruction_gpu(wildcards):
    """Only images repay CUDA's start-up. A cluster's job would also hold the GPU to evaluate."""
    return int(bool(GPU_SLOTS) and get_dataset(wildcards).kind == "images")


def exclude_unusable_gpus():
    errors = deployment.probe_gpus(GPUS)
    if not errors:
        return
    GPUS[:] = [gpu for gpu in GPUS if gpu not in errors]
    os.environ.update(CUDA_VISIBLE_DEVICES=",".join(GPUS))
    if GPU_SLOTS:
        allocate_gpu_slots()
    gpus_by_error = {}  # a machine's GPUs usually fail alike
    for gpu, error in errors.items():
        gpus_by_error.setdefault(error, []).append(gpu)
    message = "\n".join(
        f"Torch cannot use GPU {', '.join(gpus)}: {error}" for error, gpus in gpus_by_error.items()
    )
    if GPUS:
        logger.warning(f"{message}\nTraining on GPU {', '.join(GPUS[:GPU_LIMIT])} alone.")
    elif GPU_LIMIT or "gpu" in TRAIN_OVERRIDES:
        sys.exit(f"{message}\nNo job was started. To train on the CPU, pass --resources gpu=0")
    else:
        logger.warning(f"{message}\nTraining on the CPU.")


def log_gpu_slots():
    gpus, jobs_per_gpu = dict.fromkeys(GPU_SLOTS), GPU_SLOTS.count(GPU_SLOTS[0])
    logger.info(f"Using GPU {', '.join(gpus)}, with jobs_per_gpu={jobs_per_gpu}.")
    if has_spare_cores() and "gpu" not in TRAIN_OVERRIDES:
        logger.info(
            "Graphs and tables train on the spare cores."
            f" To train them on a GPU, pass --set-resources {TRAIN_RULE}:gpu=1"
        )


# Here and no earlier, so that a run with nothing to train never waits for torch to load.
onstart:
    executor_settings = workflow.executor_settings
    if hasattr(executor_settings, "status_command"):
        choose_command = exit_on_error(deployment.choose_status_command)
        executor_settings.status_command = choose_command(executor_settings.status_command)
    if workflow.local_exec:
        # With its limit on submissions, each finished job leaves Snakemake one more timer that
        # fires every second. A few hundred take a third of a core. Only a cluster needs the limit.
        workflow.scheduler.job_rate_limiter = None
    if GPUS and workflow.local_exec:
        jobs = workflow.dag.needrun_jobs()
        if any(job.name in GPU_RULES and job.resources.gpu for job in jobs):
            exclude_unusable_gpus()
    if GPU_SLOTS:
        log_gpu_slots()
