"""Training: `loop` runs rounds, `trainer` queues one stack's round, and `steps` has the step."""

from paretovae.training.loop import RoundMetrics, StackTraining, Training

__all__ = ["RoundMetrics", "StackTraining", "Training"]
