"""Training and inference speed of AST-base, on random weights and audio, on a GPU if there is one.

Beside each of our methods, in the same run:
  paper   the HPT paper's recipe written plainly: fp32, an explicit attention matrix, a convolutional STFT at every
          step, and the two-convolution histogram layer
  peft    transformers' AST with peft's LoRA, at our precision, on ready features
  limit   only the matrix products of a frozen backbone's step, at our precision

On a CPU it uses one thread and process time. The contenders take turns, and the fastest round counts.
"""

import argparse
import math
import tempfile
import time
from contextlib import ExitStack

import audiofeat
import peft
import petl_methods as petl
import torch
import torch.nn.functional as F
import transformers
from audiofeat.testing import write_tiny_backbone
from petl_methods.experiment.training.devices import Placement
from sonar_cls import Hardware, TrainSettings
from sonar_cls.models.token_network import TokenNetwork
from torch import nn

UNTIL_EXIT = ExitStack()
SHAPES = {"deepship": (16000, 5, 64), "vtuad": (32000, 1, 256)}  # sample rate, seconds, batch
CLASSES, BANDS, WINDOW, HOP, BINS = 4, 128, 2048, 512, 16


def transformers_ast(width, blocks, frames, attention):
    config = transformers.ASTConfig(
        hidden_size=width,
        num_hidden_layers=blocks,
        num_attention_heads=max(1, width // 64),
        intermediate_size=4 * width,
        max_length=frames,
        num_labels=CLASSES,
        attn_implementation=attention,
    )
    return transformers.ASTForAudioClassification(config)


class PlainRecipe(nn.Module):
    def __init__(self, width, blocks, frames):
        super().__init__()
        self.ast = transformers_ast(width, blocks, frames, "eager")
        self.ast.base_model.requires_grad_(False)
        angles = 2 * math.pi * torch.outer(torch.arange(WINDOW // 2 + 1), torch.arange(WINDOW)) / WINDOW
        self.register_buffer("basis", (torch.cat([angles.cos(), angles.sin()]) * torch.hann_window(WINDOW))[:, None])
        self.register_buffer("mel", torch.rand(BANDS, WINDOW // 2 + 1))
        self.norm = nn.BatchNorm1d(BANDS)
        self.centres, self.widths = nn.Conv1d(width, BINS, 1), nn.Conv1d(BINS, BINS, 1, groups=BINS, bias=False)
        for layer in self.ast.base_model.layers:
            layer.attention.register_forward_hook(self.add_histogram)

    def add_histogram(self, _attention, inputs, output):
        tokens = inputs[0]
        response = torch.exp(-(self.widths(self.centres(tokens.mT)) ** 2))
        pooled = F.adaptive_avg_pool1d(response / (response.sum(1, keepdim=True) + 1e-6), tokens.shape[2] // BINS)
        return output[0] + pooled.mT.reshape(len(tokens), 1, -1).expand_as(tokens), *output[1:]

    def forward(self, audio):
        real, imaginary = F.conv1d(F.pad(audio[:, None], [WINDOW // 2] * 2, "reflect"), self.basis, stride=HOP).chunk(
            2, 1
        )
        return self.ast(self.norm(10 * (self.mel @ (real**2 + imaginary**2)).clamp(min=1e-10).log10()).mT).logits


def steps_of(model, forward, labels, placement):
    """A training step and an inference step."""
    model.to(placement.device).train()
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trainable, 1e-5, fused=True)

    def train():
        with torch.autocast(placement.device.type, torch.bfloat16, placement.bf16):
            loss = F.cross_entropy(forward().float(), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    def infer():
        with placement.evaluating(model):
            forward()

    return train, infer


def products_of(batch, tokens, width, blocks, placement):
    """Forward, a block has its linear layers and attention's two products. Backward has as many again, and two more."""

    def random(*shape):
        return torch.randn(shape, device=placement.device, dtype=torch.bfloat16 if placement.bf16 else torch.float32)

    rows, heads = batch * tokens, max(1, width // 64)
    sizes = [(width, width)] * 4 + [(width, 4 * width), (4 * width, width)]
    linear = [(random(rows, inner), random(inner, outer), random(rows, outer)) for inner, outer in sizes]
    query, scores = random(batch * heads, tokens, width // heads), random(batch * heads, tokens, tokens)
    attention = [(query, query.mT, torch.empty_like(scores)), (scores, query, torch.empty_like(query))]

    def run(products):
        return lambda: [torch.matmul(left, right, out=out) for left, right, out in products * blocks]

    return run(2 * linear + 3 * attention), run(linear + attention)


def contenders(arguments, backbone_folder, placement, shape):
    rate, seconds, batch = SHAPES[shape]
    device, width, blocks = placement.device, arguments.width, arguments.blocks
    batch = arguments.batch or (batch if device.type == "cuda" else batch // 16)
    frames = audiofeat.FeatureSettings(sample_rate=rate, segment_seconds=seconds).frames
    audio, features = (
        torch.randn(batch, rate * seconds, device=device),
        torch.randn(batch, BANDS, frames, device=device),
    )
    labels = torch.randint(CLASSES, (batch,), device=device)
    plain = PlainRecipe(width, blocks, frames)
    lora = peft.LoraConfig(r=8, target_modules=["q_proj", "v_proj"], modules_to_save=["classifier"])
    with_peft = peft.get_peft_model(transformers_ast(width, blocks, frames, "sdpa"), lora)
    steps = {
        "paper": steps_of(plain, lambda: plain(audio), labels, Placement(device, bf16=False)),
        "peft": steps_of(with_peft, lambda: with_peft(input_values=features.mT).logits, labels, placement),
    }
    for method in arguments.methods:
        network = TokenNetwork(audiofeat.load_backbone(backbone_folder), CLASSES, TrainSettings())
        petl.attach(network, method, train=TokenNetwork.trained_whole)
        network.skip_unused_tokens()
        UNTIL_EXIT.enter_context(placement.rounded_frozen_weights(network))
        call = network if arguments.compile is None else torch.compile(network, mode=arguments.compile)
        steps[method] = steps_of(network, lambda call=call: call(features), labels, placement)
    tokens = math.prod(network.backbone.embeddings.grid(BANDS, frames)) + 2
    return batch, steps | {"limit": products_of(batch, tokens, width, blocks, placement)}


def seconds_of(step, on_gpu):
    if not on_gpu:
        start = time.process_time()
        step()
        return time.process_time() - start
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(10):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / 10


def step_megabytes(step, on_gpu):
    """The most that a step allocates beyond the weights. It also serves as the warm-up."""
    if on_gpu:
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        step()
        return (torch.cuda.max_memory_allocated() - before) / 1e6
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = torch.tensor([0] + [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())])
    return changes.cumsum(0).max().item() / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--methods", nargs="+", default=["hpt", "lora", "adapter", "ssf", "linear", "full"])
    parser.add_argument("--batch", type=int, help="by default the paper's on a GPU, and a sixteenth of it on a CPU")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--blocks", type=int, default=12)
    parser.add_argument("--compile", choices=["default", "reduce-overhead"], help="torch.compile our methods")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    placement = Placement.of(Hardware())
    placement = Placement(placement.device, placement.steps_in_bf16, placement.steps_in_bf16)
    on_gpu = placement.device.type == "cuda"
    for shape in arguments.shapes:
        with tempfile.TemporaryDirectory() as folder:
            write_tiny_backbone(folder, width=arguments.width, blocks=arguments.blocks)
            batch, steps = contenders(arguments, folder, placement, shape)
        memory = {name: step_megabytes(train, on_gpu) for name, (train, _) in steps.items()}
        rounds = [
            [[seconds_of(step, on_gpu) for step in pair] for pair in steps.values()] for _ in range(arguments.rounds)
        ]
        speed = dict(zip(steps, (batch / torch.tensor(rounds).amin(dim=0)).tolist(), strict=True))
        print(f"\n{shape}, batch {batch}, {placement.describe()}, torch {torch.__version__}\n")
        print("| | training, segments/s | x paper | x peft | of the limit | step memory, MB | inference, segments/s |")
        print("|---|---|---|---|---|---|---|")
        for name, (training, inference) in speed.items():
            paper, with_peft, limit = (training / speed[other][0] for other in ("paper", "peft", "limit"))
            print(
                f"| {name} | {training:.2f} | {paper:.2f} | {with_peft:.2f} | {limit:.0%} | {memory[name]:.0f} "
                f"| {inference:.2f} |"
            )


if __name__ == "__main__":
    main()
