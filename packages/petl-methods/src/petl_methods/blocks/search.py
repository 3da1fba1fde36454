"""Finding a model's blocks: by their class where it is described, and otherwise by running a stand-in of them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import nn

from petl_methods.blocks.block import Block
from petl_methods.blocks.diffusion import diffusers_layout
from petl_methods.blocks.layouts import FoundLayout, Layout, layout_of
from petl_methods.blocks.roles import UnclearBlock, blocks_in
from petl_methods.blocks.stand_in import made_up_inputs, parameters_of, stand_in
from petl_methods.blocks.trace import trace
from petl_methods.linear_layers import is_linear


@dataclass(frozen=True)
class Search:
    """`unserved` gives the reason for each module that seems to attend and could not be read."""

    blocks: list[Block]
    unserved: dict[str, str] = field(default_factory=dict)


def described_blocks(model: nn.Module) -> list[Block]:
    return [Block(name, module, layout) for name, module in model.named_modules() if (layout := layout_of(module))]


def find_blocks(model: nn.Module, leave_out: Sequence[str] = ()) -> Search:
    """Described blocks wherever they are, and any others outside the modules `leave_out`."""
    modules = dict(model.named_modules())
    layouts: dict[str, Layout] = {name: layout for name, part in modules.items() if (layout := diffusers_layout(part))}
    layouts |= {block.name: block.layout for block in described_blocks(model)}
    members = [
        f"{name}.{index}".removeprefix(".")
        for name, module in modules.items()
        if isinstance(module, nn.ModuleList | nn.Sequential | nn.ModuleDict)
        for index, _ in module.named_children()
    ]
    runner = _Runner(model, members)
    unserved: dict[str, str] = {}
    # Blocks nearly always stand in lists. Other modules are run only if no list holds one.
    for candidates in (members, list(modules)):
        for name in [] if layouts and candidates is not members else candidates:
            known = [*layouts, *leave_out, *unserved]
            if name in modules and _may_be_block(modules[name]) and not any(_overlap(name, other) for other in known):
                found, reason = runner.blocks_at(name)
                layouts |= {path: layout for path, layout in found.items() if path not in layouts}
                if reason and _seems_to_attend(modules[name]) and not _holds_a_stack(modules[name]):
                    unserved[name] = reason
    return Search([Block(name, module, layouts[name]) for name, module in modules.items() if name in layouts], unserved)


@dataclass
class _Reading:
    """What one run showed of the blocks that it reached."""

    ran: set[str] = field(default_factory=set)
    layouts: dict[str, FoundLayout] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    is_padded: bool = False


class _Runner:
    def __init__(self, model: nn.Module, members: list[str]) -> None:
        self.model = model
        self.members = set(members)
        # By the module that was run, so that one run of a stack serves all its blocks.
        self.readings: dict[str, list[_Reading]] = {}
        self.errors: dict[str, str] = {}

    def blocks_at(self, name: str) -> tuple[dict[str, FoundLayout], str | None]:
        """The blocks at or under `name`, or why there are none."""
        reason = None
        for root in self._roots(name):
            if root not in self.readings:
                self.readings[root] = self._run(root, name)
            for reading in sorted(self.readings[root], key=lambda reading: not reading.is_padded):
                problems = [problem for path, problem in reading.problems.items() if _holds(name, path)]
                found = {path: layout for path, layout in reading.layouts.items() if _holds(name, path)}
                if found and not problems:
                    return found, None
                if name in reading.ran and not problems:
                    return {}, "it has no softmax attention between linear layers of its input"
                reason = reason or next(iter(problems), None)
        return {}, reason or f"it does not run on made-up inputs ({self.errors.get(name, 'it takes none')})"

    def _roots(self, name: str) -> list[str]:
        """What to run. A language model comes before the block alone, since it makes its blocks causal."""
        parts = name.split(".")
        holders = [".".join(parts[:length]) for length in reversed(range(len(parts)))] if name else []
        language_models = [path for path in holders if self._takes_words(path)]
        return list(dict.fromkeys([*language_models[:1], name, *holders]))

    def _takes_words(self, path: str) -> bool:
        return "input_ids" in parameters_of(self.model.get_submodule(path))

    def _run(self, root: str, name: str) -> list[_Reading]:
        module, readings, twin = self.model.get_submodule(root), [], None
        with torch.random.fork_rng(devices=[]), torch.device("cpu"), warnings.catch_warnings(action="ignore"):
            for inputs in made_up_inputs(module, self.model.get_submodule(name)):
                try:
                    twin = stand_in(module) if twin is None else twin
                    run = trace(twin, root, inputs)
                # The inputs are guesses, and a module may refuse a wrong one in any way.
                except Exception as error:
                    self.errors[root] = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
                    continue
                reading = _Reading({call.path for call in run.calls})
                for block in blocks_in(run, self.members):
                    try:
                        reading.layouts[block.call.path] = block.layout(is_whole_model=self._takes_words(root))
                    except UnclearBlock as problem:
                        reading.problems[block.call.path] = str(problem)
                    reading.is_padded |= not block.seen_keys.all()
                readings.append(reading)
                if (reading.is_padded or not reading.layouts) and not reading.problems:
                    break
        return readings


def _may_be_block(module: nn.Module) -> bool:
    return sum(map(is_linear, module.modules())) >= (2 if _seems_to_attend(module) else 3)


def _seems_to_attend(module: nn.Module) -> bool:
    names = (f"{name} {type(part).__name__}".lower() for name, part in module.named_modules())
    return any("attn" in name or "attention" in name for name in names)


def _holds_a_stack(module: nn.Module) -> bool:
    """Whether it holds a list of like blocks, as a stage of Swin does. Those are then tried one by one."""
    lists = (part for part in module.modules() if isinstance(part, nn.ModuleList | nn.Sequential))
    return any(len({type(item) for item in part}) == 1 and _seems_to_attend(part[0]) for part in lists)


def _holds(outer: str, inner: str) -> bool:
    return not outer or f"{inner}.".startswith(f"{outer}.")


def _overlap(one: str, other: str) -> bool:
    return _holds(one, other) or _holds(other, one)
