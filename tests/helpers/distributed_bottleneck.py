"""One of two gloo ranks, which compares DistributedDataParallel with a single process.

Usage: python distributed_bottleneck.py RANK STORE_FILE
"""

import copy
import os
import sys
from datetime import timedelta

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from paretovae import Bottleneck

STEP_COUNT = 5


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Linear(6, 4), nn.Linear(2, 6)
        self.layer = Bottleneck(6, 2, data_power=1, warmup_steps=6)

    def forward(self, x, has_loss=True):
        z, q = self.layer(self.encoder(x))
        output = self.decoder(z)
        return self.layer.compute_loss(x, output, q) if has_loss else (output, q)


def wrap_with_loss(model):
    return DistributedDataParallel(model)


def wrap_without_loss(model):
    wrapped = DistributedDataParallel(model)
    return lambda x: model.layer.compute_loss(x, *wrapped(x, has_loss=False))


def wrap_networks(model):
    model.encoder, model.decoder = map(DistributedDataParallel, (model.encoder, model.decoder))
    return model


def compute_gradient(model, compute_loss, step, rank):
    torch.manual_seed(2 * step + rank)
    model.zero_grad()
    compute_loss(torch.rand(5, 6)).backward()
    return torch.cat([weights.grad.flatten() for weights in model.parameters()])


def main(rank, store_file):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    store = distributed.FileStore(store_file, 2)
    distributed.init_process_group(
        "gloo", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=100)
    )
    for wrap in (wrap_with_loss, wrap_without_loss, wrap_networks):
        torch.manual_seed(0)
        model = Model()
        replicas = [copy.deepcopy(model) for _ in range(2)]
        compute_loss = wrap(model)
        for step in range(STEP_COUNT):
            first, second = (compute_gradient(m, m, step, i) for i, m in enumerate(replicas))
            actual = compute_gradient(model, compute_loss, step, rank)
            torch.testing.assert_close(actual, (first + second) / 2)
        assert model.layer.step_count == STEP_COUNT
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
