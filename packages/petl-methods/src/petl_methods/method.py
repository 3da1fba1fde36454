"""What every tuning method is: a frozen set of options that can add itself to a plan."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, get_type_hints

from petl_methods.errors import TuningError
from petl_methods.options import as_text, convert, spelling

METHODS: dict[str, type["Method"]] = {}

Stream = Literal["all", "encoder", "decoder"]


@dataclass(frozen=True)
class Method:
    """Subclass this as a frozen dataclass with a `name`, and it can be attached, parsed, saved and loaded.

    Options are its fields: bool, int, float, str, Literal, tuples of those, or None. `aliases` gives further names
    for sets of options. `starts_as_identity` and `merges` are promises, which the contract test checks.
    """

    name: ClassVar[str]
    aliases: ClassVar[dict[str, dict[str, Any]]] = {}
    merges: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            METHODS[cls.name] = cls

    def __post_init__(self) -> None:
        annotations = get_type_hints(type(self))
        for field in fields(self):
            value = getattr(self, field.name)
            try:
                object.__setattr__(self, field.name, convert(value, annotations[field.name]))
            except ValueError as expected:
                raise TuningError(f"{self.name}: {field.name} must be {expected}, not {value!r}.") from None
        self.check()

    def check(self) -> None:
        """Refuse options that have the right type and still make no sense."""

    def require_positive(self, *options: str) -> None:
        for option in options:
            if (value := getattr(self, option)) <= 0:
                raise TuningError(f"{self.name}: {option} must be above 0, not {value}.")

    @property
    def starts_as_identity(self) -> bool:
        return True

    def add_to(self, plan: Any) -> None:
        """Tell the `Plan` what to add and what to train. The model itself must not be changed."""
        raise NotImplementedError

    def __str__(self) -> str:
        """The shortest text that `parse` reads back as this method."""
        changed = {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}
        name, implied = next(
            ((alias, options) for alias, options in self.aliases.items() if options.items() <= changed.items()),
            (self.name, {}),
        )
        options = ",".join(f"{spelling(key)}={as_text(value)}" for key, value in changed.items() if key not in implied)
        return f"{name}:{options}" if options else name


@dataclass(frozen=True, kw_only=True)
class BlockMethod(Method):
    """A method that can be limited to a stream, and to `blocks` counted within each stack (-1 is the last).

    Where blocks differ in size, a method that shares its weights shares them among those of one size.
    """

    stream: Stream = "all"
    blocks: tuple[int, ...] | None = None

    @property
    def is_limited(self) -> bool:
        return self.stream != "all" or self.blocks is not None


def labels(methods: Iterable[Method]) -> dict[Method, str]:
    """The name under which each method keeps its weights: `lora`, and `lora_2` for a second LoRA."""
    uses: Counter[str] = Counter()
    named = {}
    for method in methods:
        uses[method.name] += 1
        named[method] = method.name.replace("-", "_") + (f"_{uses[method.name]}" if uses[method.name] > 1 else "")
    return named
