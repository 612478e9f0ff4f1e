"""A stacked run matches the same run trained on its own."""

from dataclasses import replace

import pytest
import torch
from examples import ARCHITECTURES, OBJECTIVES, create_small_batches, create_small_model

from paretovae._support.randomness import make_generator
from paretovae.errors import InputError
from paretovae.model import Autoencoder
from paretovae.settings import Schedule
from paretovae.stacks import Run
from paretovae.training import StackTraining, Training
from paretovae.training.optimizer import BETAS

SCHEDULE = Schedule(steps=70, batch_size=32, learning_rate=0.01, snapshots=2)
every_objective = pytest.mark.parametrize("name", OBJECTIVES)


def make_run(name="pareto", seed=0, objective=None, batch_norm=False, **schedule):
    architecture = replace(ARCHITECTURES["dense"], batch_norm=batch_norm)
    model = Autoencoder(replace(OBJECTIVES[name], **objective or {}), architecture, seed)
    return Run(model, replace(SCHEDULE, **schedule), seed)


def make_varied_runs(name, **shared):
    return [
        make_run(name, **shared),
        make_run(name, seed=1, weight_decay=0.05, **shared),
        make_run(name, objective={"nu": 9, "sigma": 0.3, "weight": 0.2}, **shared),
        make_run(name, learning_rate=0.002, decay_power=0, ramp=(0, 0), **shared),
    ]


@every_objective
def test_stacked_run_matches_single_run(name):
    stacked_training = StackTraining(make_varied_runs(name), create_small_batches())
    stacked_training.run()
    for index, (model, schedule, seed) in enumerate(make_varied_runs(name)):
        single_training = Training(model, create_small_batches(), schedule, seed)
        torch.testing.assert_close(single_training.run(), stacked_training.losses[:, index])
        torch.testing.assert_close(single_training.snapshots[0], stacked_training.snapshots[index])
        torch.testing.assert_close(
            model.state_dict(), stacked_training.runs[index].model.state_dict()
        )


@every_objective
@pytest.mark.parametrize("batch_norm", [False, True])
def test_stack_matches_unstacked_models_with_torch_adam(name, batch_norm):
    """In float64, since a ReLU's kink can magnify float32's rounding."""
    stacked_runs, reference_runs = (make_varied_runs(name, batch_norm=batch_norm) for _ in range(2))
    data = create_small_batches()
    data.values = data.values.double()
    for run in stacked_runs + reference_runs:
        run.model.double()
    training = StackTraining(stacked_runs, data)
    next(training.run_rounds())
    for (model, schedule, seed), stacked in zip(reference_runs, training.runs, strict=True):
        adam = torch.optim.Adam(model.parameters(), betas=BETAS, weight_decay=schedule.weight_decay)
        template = torch.empty(50, 32, 2).double()
        noises = model.criterion.encoder_noise(template, make_generator(seed, 0))
        batches = data.values[next(data.iterate_row_indices(32, seed, 0, 50))]
        for step, (noise, x) in enumerate(zip(noises, batches, strict=True)):
            adam.param_groups[0]["lr"] = (
                schedule.learning_rate * schedule.compute_learning_rate_factor(step)
            )
            adam.zero_grad()
            model.loss(x, x, schedule.regulariser_factor(step), noise).backward()
            adam.step()
        torch.testing.assert_close(stacked.model.encode(x).mean, model.eval().encode(x).mean)
        torch.testing.assert_close(list(stacked.model.parameters()), list(model.parameters()))


def test_diverged_run_does_not_affect_other_runs():
    def train_stack(learning_rate):
        training = StackTraining(
            [make_run(), make_run(learning_rate=learning_rate), make_run(seed=1)],
            create_small_batches(),
        )
        training.run()
        return training

    diverged, converged = train_stack(1e20), train_stack(0.01)
    assert (diverged.failures, converged.failures) == ({1: "the loss became nan at step 2"}, {})
    assert torch.equal(diverged.losses[:, ::2], converged.losses[:, ::2])


@pytest.mark.parametrize("shared", [{}, {"batch_norm": True, "keep": "best"}])
def test_resumed_stack_matches_uninterrupted_stack(shared):
    uninterrupted, interrupted, resumed = (
        StackTraining(
            make_varied_runs("pareto", **shared), create_small_batches(), create_small_batches()
        )
        for _ in range(3)
    )
    uninterrupted.run()
    next(interrupted.run_rounds())
    resumed.restore_state(interrupted.get_state(), interrupted.step)
    resumed.run()
    torch.testing.assert_close(resumed.get_state(), uninterrupted.get_state(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ([], "at least one run"),
        ([make_run(), make_run(batch_size=9)], "same batch_size"),
        ([make_run(), make_run(steps=9)], "same steps"),
        ([make_run()] * 2, "share a model instance"),
    ],
)
def test_incompatible_runs_are_rejected(runs, message):
    with pytest.raises(InputError, match=message):
        StackTraining(runs, create_small_batches())


def test_training_works_under_no_grad():
    with torch.no_grad():
        losses = Training(create_small_model(), create_small_batches(), SCHEDULE).run()
    assert torch.equal(
        losses, Training(create_small_model(), create_small_batches(), SCHEDULE).run()
    )


def test_training_reads_the_weights_at_run_time():
    early, late = create_small_model(), create_small_model()
    for training in [Training(early, create_small_batches(), SCHEDULE, seed) for seed in (0, 1)]:
        training.run()
    for seed in (0, 1):
        Training(late, create_small_batches(), SCHEDULE, seed).run()
    torch.testing.assert_close(early.state_dict(), late.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("network", ["dense", "sparse", "weighted", "flat"])
def test_runs_of_different_models_match_single_runs(network):
    def make_runs():
        return [
            Run(create_small_model(network, name, seed), replace(SCHEDULE, keep=keep), seed)
            for name, seed, keep in [
                ("pareto", 0, "last"),
                ("vae", 1, "last"),
                ("pareto", 2, "best"),
            ]
        ]

    data = create_small_batches(network)
    together = StackTraining(make_runs(), data, data)
    together.run()
    for index, run in enumerate(make_runs()):
        alone = StackTraining([run], data, data)
        alone.run()
        torch.testing.assert_close(run.model.state_dict(), together.runs[index].model.state_dict())
        torch.testing.assert_close(alone.snapshots[0], together.snapshots[index])
        for actual, expected in zip(together.get_history(index), alone.get_history(), strict=True):
            assert actual == pytest.approx(expected._replace(run_index=index), rel=1e-4)


def test_a_diverged_stack_stops_and_the_others_continue():
    runs = [
        Run(create_small_model("sparse"), replace(SCHEDULE, learning_rate=learning_rate), 0)
        for learning_rate in (1e30, 0.01)
    ]
    training = StackTraining(runs, create_small_batches("sparse"))
    losses = training.run()
    assert list(training.failures) == [0]
    assert losses[50:, 0].isnan().all()
    assert losses[:, 1].isfinite().all()
