"""Reading a block's layout from a trace. A part gets its role from what it feeds, never from its name."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from petl_methods.blocks.layouts import FoundLayout, Span
from petl_methods.blocks.stand_in import BATCH, mask_names
from petl_methods.blocks.trace import Call, Step, Trace
from petl_methods.linear_layers import is_linear
from petl_methods.padding import real_tokens

_LAYERS = ("linear", "attention")
_LAYERS_AND_NORMS = (*_LAYERS, "norm")
_ROUTING = ("topk", "argmax", "one_hot")


class UnclearBlock(Exception):
    """The run does not show which part has which role. The message says why."""


@dataclass(frozen=True)
class _Sublayer:
    """`prefix` begins its roles. `entries` are the layers that take its input; `exit` gives its output."""

    site: str
    prefix: str
    roles: dict[str, Step]
    entries: list[Step]
    exit: Step
    attention: Step | None = None


def blocks_in(trace: Trace, members: Collection[str]) -> Iterator["TracedBlock"]:
    """Around each self-attention, the smallest module that keeps the tokens' shape and holds an MLP too.

    Failing that, as with a mixture of experts, it is the largest of the lists' `members` that holds no other.
    """
    seen = set()
    for step in (step for step in trace.steps if step.kind == "attention"):
        chosen = None
        for call in trace.calls:
            if not (call.made(step) and call.input and call.output and call.input.shape == call.output.shape):
                continue
            block = TracedBlock(trace, call)
            if block.self_attentions != [step]:
                break
            if call.path in members or block.mlps():
                chosen = block
            if block.mlps():
                break
        if chosen is not None and chosen.call.path not in seen:
            seen.add(chosen.call.path)
            yield chosen


class TracedBlock:
    def __init__(self, trace: Trace, call: Call) -> None:
        assert call.input is not None
        assert call.output is not None
        self.call, self.input, self.output = call, call.input, call.output
        self.steps = trace.steps[call.start : call.end]
        self.calls = [inner for inner in trace.calls if call.start <= inner.start and inner.end <= call.end]
        self.linears = [step for step in self.steps if step.kind == "linear"]
        self.attentions = [step for step in self.steps if step.kind == "attention"]
        self.self_attentions = [step for step in self.attentions if self._is_from_input(step.inputs[2])]
        self.is_routed = any(step.kind in _ROUTING for step in self.steps)

    @property
    def seen_keys(self) -> Tensor:
        """(batch, keys): false at the padding that the self-attention left out."""
        sees, batch = self.self_attentions[0].sees, self.input.shape[0]
        return sees.reshape(1 if len(sees) % batch else batch, -1, sees.shape[-1]).any(1)

    def layout(self, *, is_whole_model: bool) -> FoundLayout:
        """`is_whole_model` says that the run began at the model's inputs, and so built the block's real masks."""
        self._require_all_layers_ran()
        if len(self.attentions) > 2:
            raise UnclearBlock(f"it attends {len(self.attentions)} times")
        own = self._attention(self.self_attentions[0])
        crossing = [self._attention(step) for step in self.attentions if step is not own.attention]
        sublayers = sorted([own, *crossing, *self.mlps()], key=lambda sublayer: sublayer.exit.time)
        fields: dict[str, Any] = {}
        norms: set[Step] = set()
        unbatched = [] if self._is_batch_first() else ["block"]
        for sublayer in sublayers:
            fields |= {sublayer.prefix + role: self._path(step.layer) for role, step in sublayer.roles.items()}
            if norm := self._norm(sublayer, norms):
                norms.add(norm)
                fields[f"{sublayer.site}_norm"] = self._path(norm.layer)
            if sublayer.site != "early_mlp" and (ends := self._ends(sublayer)):
                fields[sublayer.site] = self._span(*ends)
                if not self._takes_all_tokens(ends[0]):
                    unbatched.append(sublayer.site)
        sees = self.self_attentions[0].sees
        is_causal = sees.shape[-1] > 1 and not sees.triu(1).any()
        return FoundLayout(
            **fields,
            **self._mask(own),
            causal=bool(is_causal or crossing),
            uncalled=tuple(dict.fromkeys(self._path(step.layer) for step in self.linears if not step.is_called)),
            unbatched=tuple(unbatched),
            may_be_causal=not is_whole_model,
        )

    def mlps(self) -> list[_Sublayer]:
        """Each linear layer that returns to the block's width from one other, or from two of which one is a gate."""
        found = []
        width = self.input.shape[-1]
        for last in [] if self.is_routed else self.linears:
            entries = self._sources(last.inputs[0], _LAYERS)
            fits = all(step.kind == "linear" and step.inputs[0].shape[-1] == width for step in entries)
            if fits and len(entries) in (1, 2) and last.shape[-1] == width and self._joins_tokens(last):
                # The gate is the further of the two, since it passes through the activation.
                found.append(({"mlp_out": last} | dict(zip(("mlp_in", "mlp_gate"), entries, strict=False)), entries))
        if len(found) > 2:
            return []
        prefixes = ["early_", ""][-len(found) :]
        return [
            _Sublayer(f"{prefix}mlp", prefix, roles, entries, roles["mlp_out"])
            for prefix, (roles, entries) in zip(prefixes, found, strict=False)
        ]

    def _joins_tokens(self, layer: Step) -> bool:
        """Whether the layer's output reaches the block's without passing another: a low-rank query's does not."""
        return layer in self._sources(self.output, _LAYERS)

    def _attention(self, attention: Step) -> _Sublayer:
        is_own = attention in self.self_attentions
        found = [self._sources(step, _LAYERS) for step in attention.inputs]
        outputs = [step for step in self.linears if attention in self._sources(step.inputs[0], _LAYERS)]
        if any(len(steps) != 1 or steps[0].kind != "linear" or steps[0].layer is None for steps in found):
            raise UnclearBlock("its queries, keys and values do not each come from one linear layer")
        query, key, value = (steps[0] for steps in found)
        if not self._is_from_input(query) or self._is_from_input(key) != is_own:
            raise UnclearBlock("its queries or keys do not come from its tokens")
        if not outputs or self.input in self._sources(outputs[0].inputs[0], _LAYERS):
            raise UnclearBlock("its attention has no output projection")
        if query.layer == key.layer == value.layer:
            roles = {"qkv": query}
        elif key.layer == value.layer:
            roles = {"query": query, "key_value": key}
        elif query.layer in (key.layer, value.layer):
            raise UnclearBlock("its queries share a layer with only one of its keys and values")
        else:
            roles = {"query": query, "key": key, "value": value}
        site, prefix = ("attention", "") if is_own else ("cross_attention", "cross_")
        return _Sublayer(site, prefix, roles | {"output": outputs[0]}, [query], outputs[0], attention)

    def _norm(self, sublayer: _Sublayer, taken: set[Step]) -> Step | None:
        """The norm before the sublayer or else the one after it, which nothing of its output bypasses."""
        before = self._sources(sublayer.entries[0].inputs[0], _LAYERS_AND_NORMS)
        norms = before if len(before) == 1 else []
        if sublayer.exit not in self._sources(self.output, _LAYERS_AND_NORMS):
            later = (step for step in self.steps if step.kind == "norm")
            norms += [step for step in later if sublayer.exit in self._sources(step.inputs[0], _LAYERS_AND_NORMS)][:1]
        fitting = (step for step in norms if step.kind == "norm" and step.shape[-1] == self.input.shape[-1])
        return next((step for step in fitting if step not in taken and self.call.made(step)), None)

    def _ends(self, sublayer: _Sublayer) -> tuple[Call, Call] | None:
        """The call that takes the sublayer's input, after its norm, and the one that gives its output alone."""
        uses = Counter(call.path for call in self.calls)
        inner = [call for call in self.calls if call is not self.call and uses[call.path] == 1 and call.input]
        entry = min(sublayer.entries, key=lambda step: step.time)
        holders = [call for call in inner if call.made(entry) and call.made(sublayer.attention or sublayer.exit)][:1]
        firsts = [call for call in holders if self._sources(entry.inputs[0], _LAYERS_AND_NORMS, call) == [call.input]]
        firsts += [call for call in inner if call.path == entry.layer]
        lasts = [call for call in firsts if call.output and call.made(sublayer.exit)]
        lasts = [call for call in lasts if self._is_only(sublayer.exit, call)]
        lasts += [call for call in inner if call.path == sublayer.exit.layer]
        if not (firsts and lasts and firsts[0].input and lasts[0].output):
            return None
        shape = firsts[0].input.shape
        return (firsts[0], lasts[0]) if shape == lasts[0].output.shape and shape[-1] == self.input.shape[-1] else None

    def _is_only(self, layer: Step, call: Call) -> bool:
        """Whether the call returns the layer's output with no residual added, be that its input or another argument."""
        assert call.output is not None
        return self._sources(call.output, _LAYERS_AND_NORMS) == [layer]

    def _span(self, first: Call, last: Call) -> Span:
        return self._path(first.path) if first is last else (self._path(first.path), self._path(last.path))

    def _is_batch_first(self) -> bool:
        shape, sees = self.input.shape, self.self_attentions[0].sees
        return len(shape) == 3 and shape[0] == BATCH and (sees.shape[-2] != BATCH or shape[1] == BATCH)

    def _takes_all_tokens(self, call: Call) -> bool:
        """Whether the call's input is the block's (batch, tokens, width), never cut into windows or flattened."""
        assert call.input is not None
        steps = self._upstream(call.input, _LAYERS_AND_NORMS, self.call)
        reshaped = (step for step in steps if step.kind in ("view", "reshape", "permute", "transpose", "flatten"))
        is_direct = call.input.shape == self.input.shape and not any(len(step.shape) > 4 for step in reshaped)
        return self._is_batch_first() and is_direct

    def _mask(self, own: _Sublayer) -> dict[str, Any]:
        """The argument that, read one way or the other, marks exactly the keys that the attention left out."""
        calls = [*(self._ends(own) or ())[:1], self.call]
        names: dict[str, Call] = {}
        for call in calls:
            names |= {name: call for name in mask_names(call.module) if name not in names}
        seen = self.seen_keys
        if seen.all():
            # No padding reached it. Only the two names that libraries agree on can be trusted unseen.
            for name, marks_padding in (("key_padding_mask", True), ("attention_mask", False)):
                if name in names:
                    is_of_windows = not self._takes_all_tokens(calls[0]) and self._is_batch_first()
                    return {"mask": None if is_of_windows else name, "mask_marks_padding": marks_padding}
            return {"mask": None, "is_padding_known": not names}
        for name, call in names.items():
            for marks_padding in (False, True):
                mask = call.arguments.get(name)
                if isinstance(mask, Tensor) and torch.equal(real_tokens(mask, marks_padding), seen):
                    return {"mask": name, "mask_marks_padding": marks_padding}
        return {"mask": None, "is_padding_known": False}

    def _require_all_layers_ran(self) -> None:
        ran = {step.layer for step in self.linears}
        for name, module in self.call.module.named_modules(prefix=self.call.path):
            if is_linear(module) and name not in ran and not self.is_routed:
                raise UnclearBlock(f"its layer {self._path(name)} did not run")

    def _path(self, path: str | None) -> str:
        if path is None or not path.startswith(self.call.path):
            raise UnclearBlock("it uses weights that are not its own layers'")
        return path.removeprefix(self.call.path).removeprefix(".")

    def _is_from_input(self, step: Step) -> bool:
        return self.input in self._sources(step, ())

    def _sources(self, step: Step, kinds: Collection[str], within: Call | None = None) -> list[Step]:
        """The nearest steps of these kinds that feed `step`, and the call's input if that does. Nearest first."""
        call = within or self.call
        return [found for found in self._upstream(step, kinds, call) if found is call.input or found.kind in kinds]

    def _upstream(self, step: Step, kinds: Collection[str], call: Call) -> list[Step]:
        queue, seen = [step], {step}
        for current in queue:
            if call.made(current) and current.kind not in kinds:
                queue += [source for source in dict.fromkeys(current.inputs) if source not in seen]
                seen.update(current.inputs)
        return [found for found in queue if found is call.input or call.made(found)]
