import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run in parallel processes

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no GPU")
    torch.manual_seed(0)
    # The first use of torch.compile disables the validation for the whole process.
    torch.distributions.Distribution.set_default_validate_args(True)
