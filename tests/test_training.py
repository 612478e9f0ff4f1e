from dataclasses import replace

import numpy as np
import pytest
import torch
from examples import ARCHITECTURES, OBJECTIVES, create_small_batches, create_small_model
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from paretovae.batches import ImageBatches, SparseBatches, TableBatches
from paretovae.errors import DivergedError, InputError
from paretovae.settings import Schedule
from paretovae.training import Training

SCHEDULE = Schedule(steps=120, batch_size=16, learning_rate=0.01, kernel_rate=0.02, snapshots=3)
every_network = pytest.mark.parametrize("network", ARCHITECTURES)
every_objective = pytest.mark.parametrize("objective", OBJECTIVES)


def make_counts_with_outlier():
    counts = np.random.default_rng(0).integers(4, size=(256, 2)).astype(float)
    counts[:2] = [(0, 0), (1e6, 1)]
    return counts


@every_network
@every_objective
def test_training_lowers_the_loss(network, objective):
    model, data = create_small_model(network, objective), create_small_batches(network)
    batch = next(data.in_order(70))
    before = model.loss(batch, batch).item()
    Training(model, data, replace(SCHEDULE, steps=200)).run()
    assert model.loss(batch, batch).item() < 0.9 * before


@every_objective
def test_counts_with_an_outlier_give_a_finite_loss(objective):
    data = TableBatches(make_counts_with_outlier(), "cpu")
    assert Training(create_small_model(objective=objective), data, SCHEDULE).run().isfinite().all()


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("load", [TableBatches, lambda rows: SparseBatches(sparse.csr_array(rows))])
def test_non_finite_value_is_rejected_with_its_index(load, value):
    counts = make_counts_with_outlier()
    counts[7, 1] = value
    with pytest.raises(ValueError, match="row 7, column 1"):
        load(counts)


def test_non_finite_loss_reports_its_step():
    training = Training(create_small_model(), create_small_batches(), SCHEDULE)
    next(training.run_rounds())
    torch.nn.init.constant_(training.model.network.decoder[0].bias, torch.nan)
    with pytest.raises(DivergedError, match="nan at step 51"):
        training.run()


@every_network
def test_resumed_run_matches_uninterrupted_run(network):
    uninterrupted, interrupted, resumed = (
        Training(create_small_model(network), create_small_batches(network), SCHEDULE, seed=3)
        for _ in range(3)
    )
    uninterrupted.run()
    next(interrupted.run_rounds())
    torch.manual_seed(99)
    resumed.restore_state(interrupted.get_state(), interrupted.step)
    resumed.run()
    torch.testing.assert_close(
        resumed.get_state(), uninterrupted.get_state(), rtol=0, atol=0, equal_nan=True
    )
    last = {name: stack[-1] for name, stack in uninterrupted.snapshots[0].items()}
    torch.testing.assert_close(last, dict(uninterrupted.model.state_dict()), rtol=0, atol=0)


def test_training_preserves_the_global_rng_state():
    before = torch.get_rng_state()
    Training(create_small_model(), create_small_batches(), SCHEDULE).run()
    assert torch.equal(torch.get_rng_state(), before)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 99), st.integers(1, 60))
def test_row_order_depends_only_on_the_seed_and_the_step(rows, size, first_step, step_count):
    data, size = TableBatches(np.arange(rows)[:, None], "cpu"), min(size, rows)
    expected = next(data.iterate_row_indices(size, 0, 0, 300))
    rounds = data.iterate_row_indices(size, 0, first_step, step_count)
    actual = np.concatenate([next(rounds) for _ in range(3)])
    np.testing.assert_array_equal(actual, expected[first_step : first_step + 3 * step_count])
    assert len(np.unique(expected[: rows // size])) == rows - rows % size


@given(st.integers(0, 99), st.integers(1, 12), st.sampled_from([0, 0.1, 0.5, 3]))
def test_padded_sparse_batch_has_the_selected_rows_and_a_static_shape(seed, size, mean):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(mean, (12, 7))
    data = SparseBatches(sparse.csr_array(counts), "cpu")
    indices = rng.permutation(12)[:size]
    batch = data.select_padded_rows(torch.from_numpy(indices))
    assert len(batch.values) == len(data.select_padded_rows(torch.arange(size)).values)
    np.testing.assert_array_equal(batch.matmul(torch.eye(7)), counts[indices])
    np.testing.assert_array_equal(batch.transpose(7).matmul(torch.eye(size)), counts[indices].T)


def test_impulse_noise_is_resampled_per_pixel_and_balanced():
    data = ImageBatches(np.full((50, 32, 32, 3), 51, np.uint8), noise=0.4, device="cpu")
    clean = next(data.in_order(50))
    noisy = data.make_training_pair(clean)[0]
    fractions = [(noisy == level).all(-1).float().mean().item() for level in (0, 0.2, 1)]
    assert fractions == pytest.approx([0.2, 0.6, 0.2], abs=0.01)
    assert not torch.equal(noisy, data.make_training_pair(clean)[0])


def test_regulariser_warmup_is_linear():
    factors = [SCHEDULE.regulariser_factor(step) for step in (0, 30, 45, 60, 119)]
    assert factors == [0, 0, 0.5, 1, 1]


@pytest.mark.parametrize("seed", range(4))
def test_weighted_network_learns_low_confidence_for_black_and_white(seed):
    model = create_small_model("weighted", seed=seed)
    greys = torch.tensor([0.0, 0.5, 1.0]).view(1, 1, 3, 1).expand(-1, -1, -1, 3)
    assert model.network.compute_input_features(greys)[..., -1].unique().numel() == 1
    Training(model, create_small_batches("weighted"), replace(SCHEDULE, steps=300), seed).run()
    black, grey, white = model.network.compute_input_features(greys)[0, 0, :, -1]
    assert grey > max(black, white) + 0.5


NOISY_SCHEDULE = Schedule(
    800, batch_size=8, learning_rate=0.1, decay_power=0, snapshots=16, keep="best"
)


def test_keep_best_restores_the_weights_with_the_lowest_validation_error():
    rows = torch.randn(1500, 2, generator=torch.Generator().manual_seed(0))
    last, best = create_small_model(objective="ae"), create_small_model(objective="ae")
    last_training = Training(last, create_small_batches(), replace(NOISY_SCHEDULE, keep="last"))
    last_training.run()
    best_training = Training(
        best, create_small_batches(), NOISY_SCHEDULE, validation=TableBatches(rows.numpy(), "cpu")
    )
    best_training.run()

    errors = []
    for index in range(16):
        last.load_state_dict(
            {name: snapshots[index] for name, snapshots in last_training.snapshots[0].items()}
        )
        errors.append((last.reconstruct(rows) - rows).square().sum().item())
    assert min(errors) < errors[-1]
    assert (best.reconstruct(rows) - rows).square().sum().item() == min(errors)

    # A job that is killed after its last step has saved its state, but not yet its models.
    resumed = Training(
        create_small_model(objective="ae"),
        create_small_batches(),
        NOISY_SCHEDULE,
        0,
        create_small_batches(),
    )
    resumed.restore_state(best_training.get_state(), best_training.step)
    torch.testing.assert_close(resumed.model.state_dict(), best.state_dict(), rtol=0, atol=0)


@every_network
def test_validation_changes_no_weight(network):
    data = create_small_batches(network)
    models = [create_small_model(network) for _ in range(2)]
    for model, validation in zip(models, (None, data), strict=True):
        Training(model, data, replace(SCHEDULE, steps=55), validation=validation).run()
    torch.testing.assert_close(*(model.state_dict() for model in models), rtol=0, atol=0)


@pytest.mark.parametrize("network", ["dense", "sparse", "polynomial"])
def test_validation_loss_is_constant_for_constant_weights(network):
    data, schedule = create_small_batches(network), Schedule(100, 4, learning_rate=1e-30)
    training = Training(create_small_model(network), data, schedule, validation=data)
    training.run()
    first, second = training.get_history()
    assert first.loss != second.loss
    assert first.validation_loss == second.validation_loss > first.validation_error > 0


def test_callback_receives_the_training_and_validation_terms_of_each_round():
    model, rows, received = create_small_model(), torch.randn(40, 2), []
    training = Training(
        model,
        create_small_batches(),
        replace(SCHEDULE, ramp=(0.45, 0.5)),
        validation=TableBatches(rows, "cpu"),
        callback=received.append,
    )
    losses = training.run()
    assert received == training.get_history()
    assert [metrics.step for metrics in received] == [50, 100, 120]
    assert [m.loss for m in received] == pytest.approx([x.mean().item() for x in losses.split(50)])
    assert received[0].regulariser == 0 < received[1].regulariser
    criterion = model.criterion
    expected = criterion.regulariser(model.encode(rows)).mean().item() / 2
    assert received[-1].validation_regulariser == pytest.approx(expected, rel=1e-3)


def test_keep_best_requires_validation_data():
    with pytest.raises(InputError, match="requires validation data"):
        Training(create_small_model(), create_small_batches(), NOISY_SCHEDULE)


@pytest.mark.parametrize("network", ["dense", "sparse"])
def test_frozen_weights_are_not_trained(network):
    model, initial = create_small_model(network), create_small_model(network).network
    model.network.decoder.requires_grad_(False)
    Training(model, create_small_batches(network), SCHEDULE).run()
    torch.testing.assert_close(model.network.decoder.state_dict(), initial.decoder.state_dict())
    assert not torch.equal(model.network.encoder[-1].weight, initial.encoder[-1].weight)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": np.ones((9, 2))}, "data must be a batch loader.*got ndarray"),
        ({"validation": np.ones((9, 2))}, "validation must be a batch loader"),
        ({"data": TableBatches(np.ones((9, 3)), "cpu")}, r"data must have .*\(2,\), got \(3,\)"),
        ({"validation": create_small_batches(device="meta")}, "device of data, cpu, got meta"),
    ],
)
def test_unsuitable_data_is_rejected(arguments, message):
    arguments = {"data": create_small_batches(), "schedule": SCHEDULE} | arguments
    with pytest.raises(InputError, match=message):
        Training(create_small_model(), **arguments)
