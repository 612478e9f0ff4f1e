"""A run's loss curves, as a CSV file and as TensorBoard events."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from paretovae._support.files import remove_path
from paretovae.errors import ParetoVAEError
from paretovae.training import RoundMetrics, StackTraining

LOSS_COLUMNS = [name for name in RoundMetrics._fields if name not in ("run_index", "step")]
FLUSH_SECONDS = 5


def format_losses(history: Iterable[RoundMetrics]) -> str:
    """One CSV row for each round. `regulariser` includes its warm-up factor."""
    rows = [["step", *LOSS_COLUMNS]]
    for metrics in history:
        rows.append([str(metrics.step), *(f"{getattr(metrics, key):.6g}" for key in LOSS_COLUMNS)])
    return "".join(",".join(row) + "\n" for row in rows)


@contextmanager
def write_events(training: StackTraining, directories: Sequence[Path]) -> Iterator[None]:
    """Write each run's rounds to its directory: those that it has completed, and then each new one.

    Earlier events are replaced, since they may go beyond the step from which training resumes.
    """
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise ParetoVAEError(
            f"tensorboard=true requires TensorBoard ({error}). Install it: pip install tensorboard"
        ) from error

    def write_metrics(metrics: RoundMetrics) -> None:
        for column in LOSS_COLUMNS:
            split, _, term = column.rpartition("_")
            tag, value = f"{term}/{split or 'training'}", getattr(metrics, column)
            writers[metrics.run_index].add_scalar(tag, value, metrics.step)

    with ExitStack() as stack:
        writers = []
        for index, directory in enumerate(directories):
            remove_path(directory)
            # `purge_step` makes a running TensorBoard discard the events that it has already read.
            writer = SummaryWriter(directory, purge_step=0, flush_secs=FLUSH_SECONDS)
            writers.append(stack.enter_context(writer))
            for metrics in training.get_history(index):
                write_metrics(metrics)
        training.callback = write_metrics
        yield
