"""PaSST extraction: ours, against one window at a time, against its matrix products alone.

The weights are random, at PaSST's full size, and the audio is synthetic noise. "One at a time" runs the same front end
and every token of every block on each window alone, as hear21passt does. "Products" replays only the linear layers and
the two attention products that ours ran. A CPU runs on one thread and is timed in CPU seconds (`time.process_time`); a
GPU is timed by the clock. The contenders are interleaved and the best round of each is kept.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from audiofeat import EncoderSettings, load_encoder
from audiofeat.testing import write_tiny_passt


def one_window_at_a_time(encoder, samples):
    backbone = encoder.backbone
    if encoder.settings.output == "sequence":
        for window in samples.chunk(-(-len(samples) // 320_000)):
            backbone.final_norm(backbone(encoder.features(window[None].to(encoder.device)))).cpu()
        return
    for window in F.pad(samples[None], (2560, 2560), mode="reflect")[0].unfold(0, 5120, 1600):
        pooled = backbone.final_norm(backbone(encoder.features(window[None].to(encoder.device))))[:, :2].mean(1)
        torch.cat([encoder.head(pooled), pooled], 1).cpu()


def products_of(encoder, samples):
    """The operands and result of each product in one extraction. Those of one shape share their memory."""
    pairs, operands = [], {}

    def operand(*shape):
        if shape not in operands:
            operands[shape] = torch.randn(shape, device=encoder.device)
        return operands[shape]

    def record(module, inputs, output):
        *leading, width = inputs[0].shape
        if isinstance(module, torch.nn.Linear):
            pairs.append((operand(int(np.prod(leading)), width), module.weight.T))
        else:
            heads, tokens = leading[0] * width // 64, leading[1]
            # Fused attention keeps its scores in the cache. On a CPU, long sequences go head by head to do the same.
            calls, heads = (heads, 1) if encoder.device.type == "cpu" and tokens > 256 else (1, heads)
            pairs.extend(calls * [(operand(heads, tokens, 64), operand(heads, tokens, 64).mT)])
            pairs.extend(calls * [(operand(heads, tokens, tokens), operand(heads, tokens, 64))])

    linears = [module for module in encoder.backbone.modules() if isinstance(module, torch.nn.Linear)]
    hooks = [each.register_forward_hook(record) for each in linears + [b.attention for b in encoder.backbone.layers]]
    encoder.embed_samples(samples)
    for hook in hooks:
        hook.remove()
    results = {shape: torch.empty(shape, device=encoder.device) for shape in map(result_shape, pairs)}
    return [(*pair, results[result_shape(pair)]) for pair in pairs]


def result_shape(pair):
    return (*pair[0].shape[:-1], pair[1].shape[-1])


def multiply(products):
    for left, right, result in products:
        torch.matmul(left, right, out=result)


def timed(function, device):
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    start = clock()
    function()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return clock() - start


@torch.no_grad()
def compare(encoder, seconds, rounds):
    samples = 0.1 * torch.randn(round(seconds * 32000), generator=torch.Generator().manual_seed(0))
    products = products_of(encoder, samples)
    contenders = [
        lambda: encoder.embed_samples(samples),
        lambda: one_window_at_a_time(encoder, samples),
        lambda: multiply(products),
    ]
    ours, plain, limit = np.min([[timed(each, encoder.device) for each in contenders] for _ in range(rounds)], axis=0)
    print(
        f"| {encoder.settings.output} | {seconds:g} s | {ours:.3g} s | {plain:.3g} s | {limit:.3g} s "
        f"| {plain / ours:.2f}x | {limit / ours:.0%} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    on_cpu = options.device == "cpu"
    if on_cpu:
        torch.set_num_threads(1)
    print("| output | audio | ours | one window at a time | products alone | speed-up | share of the limit |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        path = write_tiny_passt(Path(scratch, "passt.pt"), width=768, blocks=12)
        for output, seconds in (("base", 2 if on_cpu else 30), ("sequence", 10 if on_cpu else 30)):
            compare(load_encoder(EncoderSettings(path, output), device=options.device), seconds, options.rounds)


if __name__ == "__main__":
    main()
