"""Graph replay on the CPU, with mocks of CUDA's graphs and streams.

As in CUDA, a mock graph repeats the captured operations on the captured tensors, and runs none of
the step's Python code. A value that the step kept on the host would therefore be stale.
"""

from contextlib import contextmanager
from itertools import groupby

import device_checks
import pytest
import torch
from examples import create_small_batches, create_small_model
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from paretovae.batches import SparseBatches
from paretovae.settings import Schedule
from paretovae.stacks import Run
from paretovae.training import StackTraining, Training

SCHEDULE = Schedule(60, 8, learning_rate=0.01)


class MockStream:
    def __init__(self, device=None):
        self.device = device

    def wait_stream(self, stream):
        pass


class MockGraph(TorchDispatchMode):
    """A capture computes values on a CPU, so it stands in for the replay that follows it."""

    def __init__(self, cuda):
        super().__init__()
        self.cuda, self.calls, self.generators, self.replay_count = cuda, [], [], 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        assert operation is not torch.ops.aten._local_scalar_dense.default
        if generator := kwargs.get("generator"):
            assert generator.initial_seed() in [g.initial_seed() for g in self.generators]
        result = operation(*args, **kwargs)
        self.calls.append((operation, args, kwargs, result))
        return result

    def register_generator_state(self, generator):
        self.generators.append(generator)

    def capture_on(self, stream, capture_error_mode):
        self.stream = stream
        return self

    def replay(self):
        assert self.cuda.current_stream is self.stream is not self.cuda.default_stream
        self.cuda.replayed_streams.append(self.stream)
        self.replay_count += 1
        with torch.no_grad():
            for operation, args, kwargs, result in self.calls * (self.replay_count > 1):
                outputs = tree_leaves(operation(*args, **kwargs))
                for captured, output in zip(tree_leaves(result), outputs, strict=True):
                    if isinstance(captured, torch.Tensor) and not captured.is_set_to(output):
                        captured.copy_(output)


class MockCuda:
    def __init__(self):
        self.current_stream = self.default_stream = MockStream()
        self.replayed_streams = []

    @contextmanager
    def use_stream(self, stream):
        previous, self.current_stream = self.current_stream, stream
        yield
        self.current_stream = previous


@pytest.fixture
def cuda(monkeypatch):
    cuda = MockCuda()
    monkeypatch.setattr(torch.cuda, "Stream", MockStream)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: MockGraph(cuda))
    monkeypatch.setattr(torch.cuda, "graph", MockGraph.capture_on)
    monkeypatch.setattr(torch.cuda, "stream", cuda.use_stream)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: cuda.current_stream)
    monkeypatch.setattr("paretovae.training.loop.GRAPH_DEVICE_TYPES", ["cpu"])
    monkeypatch.setattr("paretovae.training.steps.REGISTER_GENERATORS", True)
    monkeypatch.setattr(SparseBatches, "select_rows", SparseBatches.select_padded_rows)
    return cuda


@pytest.mark.parametrize("network", ["dense with batch norm", "sparse", "flat"])
def test_replayed_steps_match_eager_steps(network, cuda):
    device_checks.check_replay_matches_eager_steps(network, "cpu", seeds=[0, 1, 2])
    assert cuda.replayed_streams


def test_runs_alternate_on_streams_of_their_own(cuda):
    runs = [Run(create_small_model("sparse", seed=seed), SCHEDULE, seed) for seed in range(3)]
    StackTraining(runs, create_small_batches("sparse"), graph_replay=True).run()
    streams = cuda.replayed_streams
    assert len(set(streams)) == 3
    assert len(list(groupby(streams))) == len(streams) == 3 * 58


def test_replay_follows_a_model_whose_tensors_a_callback_replaces(cuda):
    def train_model(graph_replay):
        model = create_small_model("sparse")
        Training(
            model,
            create_small_batches("sparse"),
            SCHEDULE,
            callback=lambda metrics: model.double().float(),
            graph_replay=graph_replay,
        ).run()
        return model.state_dict()

    torch.testing.assert_close(train_model(True), train_model(False), rtol=0, atol=0)
