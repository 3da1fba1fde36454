"""Autocast, half precision, compilation, checkpointing, copies and threads."""

import copy
import pickle
import threading

import onnxruntime
import petl_methods as petl
import pytest
import torch
from own_transformer import WIDTH, OwnBlock, OwnModel, own_batch, perturb, tuned
from tiny_transformers import REAL, gradients, logits, loss, tiny
from torch import nn
from torch.testing import assert_close

EVERYTHING = "hpt-gated:sites=attention/mlp/block+adapter:reduction=4,sites=attention/mlp/block+lora:targets=all+ssf"


def relative_error(found, expected):
    return ((found.float() - expected).norm() / expected.norm()).item()


def flat_gradient(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.petl.parameters()])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("how", ["autocast", "cast after attach", "cast before attach"])
@pytest.mark.parametrize("name", ["ast", "bart"])
def test_half_precision_stays_close_to_fp32_and_the_methods_weights_stay_fp32(name, how, dtype):
    exact = tuned(tiny(name), EVERYTHING, train=())
    model = tuned(tiny(name).to(dtype if how == "cast before attach" else torch.float32), EVERYTHING, train=())
    if how == "cast after attach":
        for parameter in model.parameters():
            if not parameter.requires_grad:
                parameter.data = parameter.data.to(dtype)
    with torch.autocast("cpu", dtype, enabled=how != "cast before attach"):
        output = logits(name, model)
    loss(output).backward()
    loss(logits(name, exact)).backward()
    assert flat_gradient(model).dtype == torch.float32
    assert 0 < relative_error(output, logits(name, exact)) < 8 * torch.finfo(dtype).eps
    assert relative_error(flat_gradient(model), flat_gradient(exact)) < 16 * torch.finfo(dtype).eps


@pytest.mark.filterwarnings("ignore:`gradient_checkpointing_enable` is deprecated")
@pytest.mark.parametrize("name", ["ast", "bert", "bart"])
def test_checkpointing_replays_each_batch_with_its_own_padding(name):
    plain = tuned(tiny(name), EVERYTHING).train()
    checkpointed = copy.deepcopy(plain)
    getattr(checkpointed, "bart", checkpointed).gradient_checkpointing_enable()
    calls = []
    next(m for m in checkpointed.modules() if isinstance(m, nn.Linear) and m.out_features == 48).register_forward_hook(
        lambda *_: calls.append(1)
    )
    other = {} if name == "ast" else {"attention_mask": REAL.flip(0)}
    for model in (plain, checkpointed):
        # Two forward passes before one backward: a mask remembered from the second would spoil the first's replay.
        (loss(logits(name, model)) + loss(logits(name, model, **other))).backward()
    assert len(calls) == 4
    assert_close(gradients(checkpointed), gradients(plain))
    assert_close(logits(name, copy.deepcopy(checkpointed)), logits(name, plain))


@pytest.mark.parametrize("name", ["ast", "own"])
def test_it_compiles_into_one_graph_with_the_same_outputs_and_gradients(name):
    torch.compiler.reset()
    eager = tuned(tiny(name), EVERYTHING)
    model = copy.deepcopy(eager)
    outputs = logits(name, torch.compile(model, backend="aot_eager", fullgraph=True)), logits(name, eager)
    for output in outputs:
        loss(output).backward()
    assert_close(*outputs)
    assert_close(gradients(model), gradients(eager), rtol=1e-4, atol=1e-4)


def test_a_compiled_model_follows_load_and_detach(tmp_path):
    torch.compiler.reset()
    batch, expected = own_batch(), {}
    for seed, text in enumerate(["lora:targets=qkv", "lora:targets=qkv", "lora:targets=mlp", "adapter:reduction=4"]):
        source = tuned(OwnModel(), text, seed=seed)
        petl.save(source, tmp_path / str(seed))
        expected[tmp_path / str(seed)] = source(**batch)
    compiled = torch.compile(OwnModel().requires_grad_(False), backend="eager")
    compiled(**batch)
    for folder, output in expected.items():
        petl.load(compiled, folder)
        assert_close(compiled(**batch), output)
    petl.detach(compiled)
    assert_close(compiled(**batch), OwnModel()(**batch))


def test_models_of_one_class_do_not_run_each_others_compiled_graphs():
    torch.compiler.reset()
    for text in ("linear", "lora:targets=output", "lora:targets=output+hpt"):
        model = tuned(OwnModel(), text)
        assert_close(torch.compile(model, backend="eager")(**own_batch()), model(**own_batch()))


# Spawned workers get their model by pickling.
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_uses_its_own_weights(duplicate):
    model = tuned(tiny("bert"), EVERYTHING, train=())
    before, twin = logits("bert", model), duplicate(model)
    assert torch.equal(logits("bert", twin), before)
    loss(logits("bert", perturb(twin))).backward()
    assert not torch.allclose(logits("bert", twin), before)
    assert torch.equal(logits("bert", model), before)
    assert all(gradient is not None for gradient in gradients(twin).values())
    assert all(gradient is None for gradient in gradients(model).values())


def test_threads_that_share_a_model_do_not_mix_their_inputs():
    model = tuned(OwnModel(), EVERYTHING)
    batches = [own_batch(1), own_batch(2)]
    expected, found = [model(**batch) for batch in batches], {}
    other = threading.Thread(target=lambda: found.update(other=model(**batches[1])))

    def run_the_other_thread_midway(*_):
        if threading.current_thread() is not other:
            other.start()
            other.join()

    model.blocks[0].up.register_forward_hook(run_the_other_thread_midway)
    assert_close([model(**batches[0]), found["other"]], expected)


def test_recorded_hidden_states_include_a_branch_on_the_block():
    model = tiny("bert")
    ids = torch.tensor([[3, 4, 5]])
    model.bert(ids, output_hidden_states=True)
    output = tuned(model, "adapter:reduction=4,sites=block").bert(ids, output_hidden_states=True)
    assert torch.equal(model.bert.encoder.layer[1](output.hidden_states[1]), output.last_hidden_state)


def test_a_sequential_model_still_runs():
    model, x = nn.Sequential(OwnBlock(), OwnBlock(), nn.Linear(WIDTH, 2)), own_batch()["x"]
    before = model(x)
    petl.attach(model, "hpt-gated", train=["2"])
    assert torch.equal(model(x), before)
    assert not torch.allclose(perturb(model)(x), before)


@pytest.mark.filterwarnings("ignore")
def test_hpt_exports_to_onnx_with_its_padding():
    block, x, real = tuned(tiny("bert"), "hpt").bert.encoder.layer[0], own_batch()["x"], REAL.bool()[:, None, None]
    exported = torch.onnx.export(block, (x, real), dynamo=True, verbose=False)
    session = onnxruntime.InferenceSession(exported.model_proto.SerializeToString())
    (found,) = session.run(None, {"hidden_states": x.numpy(), "attention_mask": real.flip(-1).numpy()})
    assert_close(torch.from_numpy(found), block(x, real.flip(-1)), rtol=1e-4, atol=1e-4)
