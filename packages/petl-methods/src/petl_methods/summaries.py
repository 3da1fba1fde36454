"""What trains in a tuned model."""

from collections import Counter
from dataclasses import dataclass

from torch import nn

from petl_methods.method import Method
from petl_methods.tuning import CHILD, require_tuning


@dataclass(frozen=True)
class Summary:
    """`parts` counts the trainable parameters of each method, each whole module, and the rest of the backbone."""

    methods: tuple[Method, ...]
    trainable_parameters: int
    total_parameters: int
    parts: dict[str, int]
    trainable_names: tuple[str, ...]

    def __str__(self) -> str:
        share = self.trainable_parameters / self.total_parameters
        heading = (
            f"{'+'.join(map(str, self.methods))}: {self.trainable_parameters:,} of {self.total_parameters:,} "
            f"parameters train ({share:.3%})"
        )
        return "\n".join([heading, *(f"  {part:<20}{count:>12,}" for part, count in self.parts.items())])


def summary(model: nn.Module) -> Summary:
    """What trains: `trainable_parameters`, `total_parameters`, `parts` and `trainable_names`. It prints as a table."""
    model, tuning = require_tuning(model)
    trainable = {name: parameter.numel() for name, parameter in model.named_parameters() if parameter.requires_grad}
    prefixes = {f"{CHILD}.{label}.": label for label, _ in tuning.named_children()}
    prefixes |= {f"{name}.": name for name in tuning.whole_modules}
    parts: Counter[str] = Counter()
    for name, count in trainable.items():
        parts[next((part for prefix, part in prefixes.items() if f"{name}.".startswith(prefix)), "backbone")] += count
    total = sum(parameter.numel() for parameter in model.parameters())
    return Summary(tuning.methods, sum(trainable.values()), total, dict(parts), tuple(trainable))
