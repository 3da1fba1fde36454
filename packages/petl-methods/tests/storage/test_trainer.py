"""Saving, resuming and keeping the best with transformers' Trainer."""

import petl_methods as petl
import pytest
import torch
import transformers as hf
from own_transformer import perturb
from tiny_transformers import logits, tiny

WORDS = torch.randint(3, 20, (12, 7), generator=torch.Generator().manual_seed(0))
DATA = [{"input_ids": words, "labels": index % 3} for index, words in enumerate(WORDS)]


class Trainer(petl.TrainerMixin, hf.Trainer):
    pass


class StopAtStep4(hf.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        control.should_training_stop = state.global_step == 4


def trainer(folder, text="hpt-gated+lora:dropout=0.1+bitfit", callbacks=None, eval_dataset=None, **options):
    model = tiny("bert")
    petl.attach(model, text)
    settings = {"max_steps": 8, "save_steps": 2, "per_device_train_batch_size": 4, "learning_rate": 1e-2}
    arguments = hf.TrainingArguments(folder, use_cpu=True, disable_tqdm=True, **settings | options)
    return Trainer(model, arguments, train_dataset=DATA, eval_dataset=eval_dataset, callbacks=callbacks)


def test_a_resumed_run_ends_as_one_left_alone(tmp_path):
    (alone := trainer(tmp_path / "alone")).train()
    (stopped := trainer(tmp_path / "stopped", callbacks=[StopAtStep4()])).train()
    assert not torch.allclose(logits("bert", stopped.model.eval()), logits("bert", alone.model.eval()))
    resumed = trainer(tmp_path / "stopped")
    resumed.train(resume_from_checkpoint=True)
    torch.testing.assert_close(resumed.model.state_dict(), alone.model.state_dict(), rtol=0, atol=0)
    files = {path.name for path in (tmp_path / "stopped" / "checkpoint-8").iterdir()}
    assert files == {
        "tuning.json",
        "tuning.safetensors",
        "optimizer.pt",
        "scheduler.pt",
        "rng_state.pth",
        "trainer_state.json",
    }


def test_the_best_checkpoint_is_kept_restored_and_saved_as_a_tuning(tmp_path):
    # Training loss falls, so by this rule an early checkpoint is the best.
    best = {"load_best_model_at_end": True, "metric_for_best_model": "loss", "greater_is_better": True}
    run = trainer(tmp_path, eval_dataset=DATA, eval_strategy="steps", eval_steps=2, save_total_limit=1, **best)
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


def test_the_mixin_must_come_first_and_the_model_must_be_tuned(tmp_path):
    with pytest.raises(petl.TuningError, match="would save whole models"):
        type("Late", (hf.Seq2SeqTrainer, petl.TrainerMixin), {})
    with pytest.raises(petl.TuningError, match="has no tuning"):
        Trainer(tiny("bert"), hf.TrainingArguments(tmp_path, use_cpu=True))


def test_save_pretrained_gives_from_pretrained_a_tuning_that_merges(tmp_path):
    model = tiny("bert")
    petl.attach(model, "lora+ssf")
    tuned = logits("bert", perturb(model).eval())
    model.save_pretrained(tmp_path)
    torch.testing.assert_close(logits("bert", type(model).from_pretrained(tmp_path)), tuned, atol=1e-4, rtol=1e-4)
    assert torch.equal(logits("bert", model), tuned)
    assert petl.summary(model).parts["lora"]


@pytest.mark.parametrize("text", ["hpt", "lora"])
def test_what_cannot_be_merged_or_a_plain_trainer_saves_opens_as_a_tuning_and_never_without_it(tmp_path, text):
    model, fresh = tiny("bert"), tiny("bert")
    petl.attach(model, text)
    if text == "hpt":
        perturb(model).save_pretrained(tmp_path / "checkpoint-2")
    else:
        settings = hf.TrainingArguments(tmp_path, use_cpu=True, disable_tqdm=True, max_steps=2, learning_rate=0.1)
        hf.Trainer(model, settings, train_dataset=DATA).train()
    petl.load(fresh, tmp_path / "checkpoint-2")
    assert torch.equal(logits("bert", fresh.eval()), logits("bert", model.eval()))
    with pytest.raises((OSError, ValueError), match=r"open-it-with-petl\.load"):
        type(model).from_pretrained(tmp_path / "checkpoint-2")
