"""Times a LoRA training step (forward, backward, AdamW) against peft's. Exits with 1 if ours is the slower.

Both run on one CPU thread, on the same generated AST weights, with rank 8 on query and value. They take turns, and
swap places every round. Time is process time. The ratio is the median over rounds of ours / peft's.
"""

import argparse
import copy
import statistics
import sys
import time

import peft
import petl_methods as petl
import torch
import transformers

# Width, heads and batch. 157 frames are 5 s of audio, or 182 tokens.
SIZES = {"tiny": (192, 3, 4), "small": (384, 6, 4), "base": (768, 12, 2)}
FRAMES = 157


def timed_step(model, batch):
    optimiser = torch.optim.AdamW([parameter for parameter in model.train().parameters() if parameter.requires_grad])

    def step():
        start = time.process_time()
        model(**batch).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return time.process_time() - start

    return step


def compare(width, heads, batch_size, rounds):
    config = transformers.ASTConfig(
        hidden_size=width, num_attention_heads=heads, intermediate_size=4 * width, max_length=FRAMES, num_labels=4
    )
    ours = transformers.ASTForAudioClassification(config)
    theirs = peft.get_peft_model(
        copy.deepcopy(ours), peft.LoraConfig(r=8, target_modules=["q_proj", "v_proj"], modules_to_save=["classifier"])
    )
    petl.attach(ours, petl.LoRA(rank=8))
    assert petl.summary(ours).trainable_parameters == theirs.get_nb_trainable_parameters()[0]
    batch = {"input_values": torch.randn(batch_size, FRAMES, 128), "labels": torch.randint(4, (batch_size,))}
    steps = {"ours": timed_step(ours, batch), "peft": timed_step(theirs, batch)}
    seconds = {name: [] for name in steps}
    for index in range(1 + rounds):
        for name in sorted(steps, reverse=index % 2 == 1):
            seconds[name].append(steps[name]())
    # The first round allocates the optimisers' state.
    return seconds["ours"][1:], seconds["peft"][1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--rounds", type=int, default=20)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(f"torch {torch.__version__}, transformers {transformers.__version__}, peft {peft.__version__}\n")
    print("| width | batch | petl-methods, ms | peft, ms | ratio | its quartiles |\n|---|---|---|---|---|---|")
    slower = False
    for width, heads, batch_size in (SIZES[size] for size in arguments.sizes):
        ours, theirs = compare(width, heads, batch_size, arguments.rounds)
        low, ratio, high = statistics.quantiles([our / their for our, their in zip(ours, theirs, strict=True)])
        times = " | ".join(f"{1000 * statistics.median(each):.0f}" for each in (ours, theirs))
        print(f"| {width} | {batch_size} | {times} | {ratio:.3f} | {low:.3f} to {high:.3f} |", flush=True)
        slower |= ratio > 1
    return int(slower)


if __name__ == "__main__":
    sys.exit(main())
