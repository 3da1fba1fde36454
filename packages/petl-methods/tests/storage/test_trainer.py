"""Saving, resuming and keeping the best with transformers' Trainer."""

import petl_methods as petl
import pytest
import torch
import transformers as hf
from tiny_transformers import logits, tiny

WORDS = torch.randint(3, 20, (12, 7), generator=torch.Generator().manual_seed(0))
DATA = [{"input_ids": words, "labels": index % 3} for index, words in enumerate(WORDS)]


class Trainer(petl.TrainerMixin, hf.Trainer):
    pass


class StopAtStep4(hf.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        control.should_training_stop = state.global_step == 4


KINDS = pytest.mark.parametrize("kind", [Trainer, hf.Trainer], ids=["mixin", "plain"])


def trainer(
    folder, text="hpt-gated+lora:dropout=0.1+bitfit", callbacks=None, eval_dataset=None, kind=Trainer, **options
):
    model = tiny("bert")
    petl.attach(model, text)
    settings = {"max_steps": 8, "save_steps": 2, "per_device_train_batch_size": 4, "learning_rate": 1e-2}
    arguments = hf.TrainingArguments(folder, use_cpu=True, disable_tqdm=True, **settings | options)
    return kind(model, arguments, train_dataset=DATA, eval_dataset=eval_dataset, callbacks=callbacks)


@KINDS
def test_a_resumed_run_ends_as_one_left_alone(tmp_path, kind):
    (alone := trainer(tmp_path / "alone", kind=kind)).train()
    (stopped := trainer(tmp_path / "stopped", callbacks=[StopAtStep4()], kind=kind)).train()
    assert not torch.allclose(logits("bert", stopped.model.eval()), logits("bert", alone.model.eval()))
    resumed = trainer(tmp_path / "stopped", kind=kind)
    resumed.train(resume_from_checkpoint=True)
    torch.testing.assert_close(resumed.model.state_dict(), alone.model.state_dict(), rtol=0, atol=0)
    files = {path.name for path in (tmp_path / "stopped" / "checkpoint-8").iterdir()}
    own = {"tuning.safetensors"} if kind is Trainer else {"model.safetensors", "config.json", "training_args.bin"}
    assert files == {*own, "tuning.json", "optimizer.pt", "scheduler.pt", "rng_state.pth", "trainer_state.json"}


@KINDS
def test_the_best_checkpoint_is_kept_restored_and_saved_as_a_tuning(tmp_path, kind):
    # Training loss falls, so by this rule an early checkpoint is the best.
    best = {"load_best_model_at_end": True, "metric_for_best_model": "loss", "greater_is_better": True}
    run = trainer(
        tmp_path, eval_dataset=DATA, eval_strategy="steps", eval_steps=2, save_total_limit=1, kind=kind, **best
    )
    run.train()
    assert run.state.best_global_step < 8
    assert run.evaluate()["eval_loss"] == pytest.approx(run.state.best_metric)
    run.save_model(tmp_path / "best")
    petl.load(fresh := tiny("bert"), tmp_path / "best")
    assert torch.equal(logits("bert", fresh), logits("bert", run.model.eval()))


def test_a_run_of_other_methods_is_not_resumed(tmp_path):
    trainer(tmp_path, "lora", max_steps=2).train()
    with pytest.raises(petl.TuningError, match="is a run of lora, and this model has ssf"):
        trainer(tmp_path, "ssf").train(resume_from_checkpoint=True)


def test_a_plain_trainer_resumes_no_run_of_other_methods_or_weights(tmp_path):
    trainer(tmp_path, "lora", max_steps=2, kind=hf.Trainer).train()
    with pytest.raises(petl.TuningError, match=r"absent here\. Attach the same methods"):
        trainer(tmp_path, "ssf", kind=hf.Trainer).train(resume_from_checkpoint=True)
    other = trainer(tmp_path, "lora", kind=hf.Trainer)
    other.model.bert.pooler.dense.weight.data += 1
    with pytest.raises(petl.TuningError, match="trained on another backbone"):
        other.train(resume_from_checkpoint=True)


def test_the_mixin_must_come_first_and_the_model_must_be_tuned(tmp_path):
    with pytest.raises(petl.TuningError, match="would save whole models"):
        type("Late", (hf.Seq2SeqTrainer, petl.TrainerMixin), {})
    with pytest.raises(petl.TuningError, match="has no tuning"):
        Trainer(tiny("bert"), hf.TrainingArguments(tmp_path, use_cpu=True))
