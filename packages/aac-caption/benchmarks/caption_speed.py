"""Captions per second in training, and clips per second in beam search, for the thesis's model on random data.

    python caption_speed.py [--device cuda] [--clips N] [--search-clips N] [--rounds N]

The model has 4 + 4 layers of width 768, 6,316 tokens and one 1295-wide vector per clip. A clip has five captions of 8
to 20 tokens, 11.3 on average as in Clotho. Every contender uses the same weights, fused AdamW and SDPA.

    thesis        transformers in fp32: audio padded to 32 and text to 64, and an encoder pass for each caption
    transformers  the same, padded to the batch's longest and at our precision
    ours          a row per clip, and logits at real tokens alone; beam search in fp32, as `caption` runs it
    limit         the matrix products of our step, replayed alone

Contenders take turns, and the median round counts. On a CPU there is one thread, and time is the process's own.
Memory is the peak of what a step allocates on top of the weights and the optimiser's state.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import accumulate

import numpy as np
import torch
import torch.nn.functional as F
from aac_caption.model.bart import bart_from
from aac_caption.model.batches import batch_of, caption_row
from aac_caption.model.beam_search import beam_search
from aac_caption.model.network import Network
from aac_caption.settings import Decoding
from tabulate import tabulate
from torch.nn.utils.rnn import pad_sequence
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import BartForConditionalGeneration

VOCABULARY, EMBEDDING_WIDTH, CAPTIONS = 6316, 1295, 5
START, PAD, END, UNKNOWN = range(4)
# Random weights never end a caption by themselves, so every search is given this length.
SEARCH = Decoding(min_tokens=12, max_tokens=12)
Step = Callable[[], object]


class Products(TorchDispatchMode):
    """Keeps the operands of every matrix product."""

    def __init__(self) -> None:
        super().__init__()
        self.operands = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default):
            self.operands.append([operand.detach() for operand in args[-2:]])
        return function(*args, **kwargs or {})


def products_of(step: Step) -> Step:
    with Products() as products:
        step()

    def replay() -> None:
        for left, right in products.operands:
            torch.mm(left, right)

    return replay


def models(layers: int, width: int, device: torch.device) -> tuple[Network, BartForConditionalGeneration]:
    sizes = {"d_model": width, "vocab_size": VOCABULARY, "forced_eos_token_id": None}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": layers, f"{side}_attention_heads": width // 64, f"{side}_ffn_dim": 4 * width}
    network = Network(bart_from(sizes), EMBEDDING_WIDTH)
    with torch.device("meta"):
        plain = BartForConditionalGeneration(network.bart.config)
    plain.model, plain.lm_head.weight = network.bart, network.bart.shared.weight
    plain.final_logits_bias = torch.zeros(1, VOCABULARY)
    return network.to(device), plain.to(device)


def plain_inputs(network: Network, scenes: torch.Tensor, positions: int) -> dict[str, torch.Tensor]:
    audio_mask = (torch.arange(positions, device=scenes.device) < 1).expand(len(scenes), -1)
    return {
        "inputs_embeds": network.project(F.pad(scenes, (0, 0, 0, positions - 1))),
        "attention_mask": audio_mask.long(),
    }


def training_steps(network: Network, plain: BartForConditionalGeneration, clips: int, bf16: bool) -> dict[str, Step]:
    device, random = network.mean.device, np.random.default_rng(0)
    lengths = np.minimum(7 + random.geometric(1 / 4.5, (clips, CAPTIONS)), 20)
    print(f"training: {lengths.size} captions a step, of {lengths.mean():.1f} tokens on average")
    captions = [[[START, *random.integers(4, VOCABULARY, n), END] for n in of_clip] for of_clip in lengths]
    scenes = torch.randn(clips, 1, EMBEDDING_WIDTH)
    batch = [tensor.to(device) for tensor in batch_of(list(scenes), [caption_row(each) for each in captions], 1)]
    repeated = scenes.repeat_interleave(CAPTIONS, 0).to(device)
    labels = pad_sequence([torch.tensor(ids[1:]) for each in captions for ids in each], True, -100).to(device)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-5, fused=True)

    def step(loss: Callable[[], torch.Tensor], bf16: bool) -> None:
        with torch.autocast(device.type, torch.bfloat16, bf16):
            value = loss()
        value.backward()
        optimizer.step()
        optimizer.zero_grad()

    def plain_loss(positions: int, tokens: int) -> torch.Tensor:
        padded = F.pad(labels, (0, tokens - labels.shape[1]), value=-100)
        return plain(**plain_inputs(network, repeated, positions), labels=padded, use_cache=False).loss

    return {
        "thesis": partial(step, partial(plain_loss, 32, 64), False),
        "transformers": partial(step, partial(plain_loss, 1, labels.shape[1]), bf16),
        "ours": partial(step, lambda: network(*batch) / len(batch[-1]), bf16),
    }


def search_steps(network: Network, plain: BartForConditionalGeneration, clips: int) -> dict[str, Step]:
    scenes = torch.randn(clips, 1, EMBEDDING_WIDTH, device=network.mean.device)
    audio_mask, starts = scenes.new_ones(clips, 1, dtype=torch.bool), scenes.new_full((clips,), START, dtype=torch.long)
    banned = [START, PAD, UNKNOWN]
    options = {"num_beams": 4, "no_repeat_ngram_size": 3, "early_stopping": True, "suppress_tokens": banned}
    options |= {"min_new_tokens": SEARCH.min_tokens, "max_new_tokens": SEARCH.max_tokens}

    @torch.no_grad()
    def generate(positions: int) -> torch.Tensor:
        return plain.generate(**plain_inputs(network, scenes, positions), decoder_start_token_id=START, **options)

    ours = partial(beam_search, network, scenes, audio_mask, starts, SEARCH, END, banned)
    return {"thesis": partial(generate, 32), "transformers": partial(generate, 1), "ours": ours}


def seconds(step: Step, device: torch.device) -> float:
    clock, wait = (time.perf_counter, torch.cuda.synchronize) if device.type == "cuda" else (time.process_time, int)
    wait()
    start = clock()
    step()
    wait()
    return clock() - start


def peak_bytes(step: Step, device: torch.device) -> int:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return max(accumulate(event.nbytes() for event in events if event.name() == "[memory]"))


def compare(steps: dict[str, Step], items: int, unit: str, rounds: int, device: torch.device) -> None:
    limit = products_of(steps["ours"])  # This also makes the optimiser's state, and the next line warms up.
    memory = {name: f"{peak_bytes(step, device) / 2**20:,.0f}" for name, step in steps.items()}
    steps = steps | {"limit": limit}
    times = np.median([[seconds(step, device) for step in steps.values()] for _ in range(rounds)], axis=0)
    rows = [
        [name, f"{items / took:,.1f}", f"{times[0] / took:.2f}x", f"{times[-1] / took:.0%}", memory.get(name, "")]
        for name, took in zip(steps, times, strict=True)
    ]
    print(tabulate(rows, ["", f"{unit}/s", "against thesis", "share of limit", "MiB"], "github", disable_numparse=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--clips", type=int, default=2, help="per training step; 2 is the thesis preset's")
    parser.add_argument("--search-clips", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--width", type=int, default=768)
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    bf16 = args.device.type == "cuda" and torch.cuda.get_device_capability()[0] >= 8
    print(torch.cuda.get_device_name() if args.device.type == "cuda" else "CPU, one thread", "bf16" if bf16 else "fp32")
    network, plain = models(args.layers, args.width, args.device)
    network.train()
    steps = training_steps(network, plain, args.clips, bf16)
    compare(steps, CAPTIONS * args.clips, "captions", args.rounds, args.device)
    network.eval()
    print(f"\nbeam search: {args.search_clips} clips at once, 4 beams, {SEARCH.max_tokens} tokens")
    compare(search_steps(network, plain, args.search_clips), args.search_clips, "clips", args.rounds, args.device)


if __name__ == "__main__":
    main()
