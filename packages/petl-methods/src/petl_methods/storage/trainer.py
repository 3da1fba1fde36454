"""Checkpoints of transformers' Trainer that hold the tuning and not the backbone."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import nn

from petl_methods.errors import TuningError
from petl_methods.storage.files import read
from petl_methods.storage.tunings import load, save
from petl_methods.tuning import require_tuning

_REPLACED = ("save_model", "_save", "_load_from_checkpoint", "_load_best_model")


class TrainerMixin:
    """Makes a transformers Trainer save, resume and keep its best model as `petl.save` folders.

    A plain Trainer does that for a transformers model. This also serves a model of your own class, keeps the tokenizer
    out of the checkpoints, and refuses to resume a run whose methods had other options.

    Put it first: `class Trainer(petl.TrainerMixin, transformers.Trainer): pass`. Any subclass of Trainer will do.
    """

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """The Trainer's own attributes."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        later = cls.__mro__[cls.__mro__.index(TrainerMixin) + 1 :]
        if not all(any(name in vars(base) for base in later) for name in _REPLACED):
            raise TuningError(
                f"{cls.__name__} would save whole models. List petl.TrainerMixin before a Trainer of transformers 5 "
                "among its bases."
            )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        require_tuning(self.model)
        if self.is_fsdp_enabled or self.is_deepspeed_enabled or self.args.n_gpu > 1:
            raise TuningError(
                "tunings do not support FSDP, DeepSpeed or nn.DataParallel. Use one GPU, or DDP through torchrun."
            )

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        # A tokenizer can outweigh the tuning, so it goes with the model that the user saves and not in each checkpoint.
        if self.args.should_save and not _internal_call and self.processing_class is not None:
            self.processing_class.save_pretrained(output_dir or self.args.output_dir)
        super().save_model(output_dir, _internal_call)  # type: ignore[misc]

    def _save(self, output_dir: str | None = None, state_dict: object = None) -> None:
        if self.args.should_save:
            save(self.model, output_dir or self.args.output_dir)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: nn.Module | None = None) -> None:
        model, tuning = require_tuning(self.model if model is None else model)
        there, here = read(Path(resume_from_checkpoint), model).methods, tuning.methods
        if there != here:
            raise TuningError(
                f"{resume_from_checkpoint} is a run of {'+'.join(map(str, there))}, and this model has "
                f"{'+'.join(map(str, here))}. Attach the same methods to resume it."
            )
        load(model, resume_from_checkpoint)

    def _load_best_model(self) -> None:
        load(self.model, self.state.best_model_checkpoint)
