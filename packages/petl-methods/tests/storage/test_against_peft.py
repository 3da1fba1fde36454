"""peft as the oracle for LoRA, and as the reader of our export."""

import peft
import petl_methods as petl
import pytest
import torch
import transformers as hf
from families import config_of, outputs
from own_transformer import OwnModel, own_batch, tuned
from tiny_transformers import MODELS, logits, loss, tiny
from torch.testing import assert_close


@pytest.mark.parametrize("name", ["ast", "vit", "bert", "bart", "whisper-encoder", "whisper"])
def test_default_lora_equals_pefts_in_outputs_and_gradients(name):
    ours = tuned(tiny(name), "lora:rank=4,alpha=6", train=())
    targets = ["query", "value"] if name == "bert" else ["q_proj", "v_proj"]
    theirs = tiny(name)
    peft.get_peft_model(theirs, peft.LoraConfig(r=4, lora_alpha=6, target_modules=targets))
    paths = {module: path for path, module in ours.named_modules()}
    pairs = []
    for edit in ours.petl.edits:
        layer = theirs.get_submodule(paths[edit.layer])
        pairs += [(edit.weights.a, layer.lora_A.default.weight), (edit.weights.b, layer.lora_B.default.weight)]
    assert len(pairs) == sum(parameter.requires_grad for parameter in theirs.parameters())
    for our, their in pairs:
        their.data.copy_(our)
    outputs = logits(name, ours), logits(name, theirs)
    for output in outputs:
        loss(output).backward()
    assert_close(*outputs)
    for our, their in pairs:
        assert (our.grad - their.grad).norm() < 1e-4 * their.grad.norm()


def test_lora_has_pefts_default_rank_and_alpha():
    assert (petl.LoRA().rank, petl.LoRA().alpha) == (peft.LoraConfig().r, peft.LoraConfig().lora_alpha)


@pytest.mark.parametrize(
    "text",
    [
        "lora:targets=all",
        "lora:rank=6,alpha=1,targets=output,shared=true",
        "lora:rank=2,targets=attention,blocks=0+lora:rank=3,alpha=0.5,targets=mlp",
    ],
)
@pytest.mark.parametrize("name", ["ast", "vit", "bert", "bart", "whisper-encoder", "own"])
def test_peft_loads_our_export_with_the_head(tmp_path, name, text):
    ours = tuned(tiny(name), text, train=MODELS[name].train)
    logits(name, ours.train())
    petl.export_peft(ours.eval(), tmp_path)
    assert_close(logits(name, peft.PeftModel.from_pretrained(tiny(name), tmp_path)), logits(name, ours))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hpt+lora:targets=qkv", "holds only LoRA"),
        ("linear", "holds only LoRA"),
        ("lora:targets=qkv+lora:targets=all", "overlap"),
        ("lora:targets=qkv", r"normalise\.running_mean trains too"),
    ],
)
def test_an_export_that_would_lose_something_is_refused(tmp_path, text, message):
    model = tuned(OwnModel(), text)
    with torch.no_grad():
        model.train()(**own_batch())
    with pytest.raises(petl.TuningError, match=message):
        petl.export_peft(model, tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "kind", "options", "task"),
    [
        ("distilbert", "ForSequenceClassification", {}, "SEQ_CLS"),
        ("roberta", "ForSequenceClassification", {"train": []}, "SEQ_CLS"),
        ("roberta", "ForTokenClassification", {}, "TOKEN_CLS"),
        ("roberta", "ForQuestionAnswering", {}, "QUESTION_ANS"),
        ("gpt2", "ForCausalLM", {}, "CAUSAL_LM"),
        ("t5", "ForSeq2SeqLM", {}, "SEQ_2_SEQ_LM"),
        ("roberta", "", {}, "FEATURE_EXTRACTION"),
        ("roberta", "ForSequenceClassification", {"train": [], "text": "lora:modules=classifier.dense"}, None),
        ("roberta", "ForMaskedLM", {}, None),
        ("dinov2", "", {}, None),
        ("wav2vec2", "ForAudioClassification", {}, None),
    ],
)
def test_pefts_auto_class_opens_our_export_with_its_base_model(tmp_path, name, kind, options, task):
    auto = getattr(hf, f"AutoModel{kind}")
    auto.from_config(config_of(name)).save_pretrained(tmp_path / "base")
    ours = tuned(auto.from_pretrained(tmp_path / "base"), **{"text": "lora"} | options)
    petl.export_peft(ours, tmp_path / "peft")
    opener = getattr(peft, f"AutoPeftModel{(kind or 'ForFeatureExtraction') if task else ''}")
    theirs = opener.from_pretrained(str(tmp_path / "peft"))
    assert theirs.active_peft_config.task_type == task
    for opened in (theirs, petl.from_pretrained(auto, tmp_path / "peft")):
        assert_close(outputs(name, opened), outputs(name, ours))
