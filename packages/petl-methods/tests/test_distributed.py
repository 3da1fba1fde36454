"""Two real processes under DistributedDataParallel. This file imports no model library, so that they start quickly."""

import sys

import petl_methods as petl
import pytest
import torch
from own_transformer import OwnModel, own_batch, tuned
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close


def step(model, batches):
    sum(model(**batch).square().sum() / len(batches) for batch in batches).backward()
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter -= 0.01 * parameter.grad
    model.zero_grad()


def make_model():
    return tuned(
        OwnModel(), "hpt-gated:sites=attention/mlp+adapter:reduction=4+lora:targets=all,shared=true+ssf+bitfit"
    )


def train_one_rank(rank, folder):
    torch.distributed.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=2)
    model = DistributedDataParallel(make_model())
    for _ in range(2):
        step(model, [own_batch(rank)])
    with pytest.raises(petl.TuningError, match="Attach first"):
        petl.attach(model, "ssf")
    petl.save(model, folder / str(rank))
    torch.distributed.destroy_process_group()
    assert "transformers" not in sys.modules


def test_two_ranks_train_as_one_process_does_on_both_batches(tmp_path):
    torch.multiprocessing.spawn(train_one_rank, (tmp_path,), nprocs=2)
    expected = make_model()
    for _ in range(2):
        step(expected, [own_batch(0), own_batch(1)])
    for rank in "01":
        model = OwnModel()
        petl.load(model, tmp_path / rank)
        assert_close(model.state_dict(), expected.state_dict())
