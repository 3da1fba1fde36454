import json
from pathlib import Path
from statistics import fmean

import pytest
import yaml
from aac_caption import CaptionedClip, Manifest
from aac_caption.runs import as_config
from aac_caption.study.results import pooled_result
from aac_caption.study.running import SHIPPED, run_study
from aac_caption.study.trials import PLAN_KEYS, jobs_of, trials_of
from petl_methods.errors import InputError
from petl_methods.experiment.files.tables import read_table
from petl_methods.experiment.study import grid
from petl_methods.experiment.study.plans import read_plan

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def trials_in(path, overrides=None, other="audiocaps"):
    plan = read_plan(path, PLAN_KEYS)
    return plan, trials_of(plan, Path("out"), {"DATA": "clotho", "OTHER": other}, overrides or {}, {})


@pytest.mark.parametrize("path", [*SHIPPED.glob("*.yaml"), *BENCHMARKS.glob("*.yaml")], ids=lambda path: path.stem)
def test_every_shipped_study_has_distinct_runs(path):
    plan, trials = trials_in(path, {"encoder.folder": "embeddings"} if path.parent == BENCHMARKS else {})
    jobs = jobs_of(trials, plan.seeds, False)
    assert len({job.run.path for job in jobs}) == len({json.dumps(job.asked) for job in jobs}) == len(jobs) > 1


def test_continued_train_once_and_each_domain_continues_its_own():
    plan, trials = trials_in(SHIPPED / "domains.yaml")
    continued = {job.after[0].path.as_posix() for job in jobs_of(trials, plan.seeds, False) if job.after}
    assert continued == {f"out/runs/{name}/seed-0" for name in ("generic", "external/animals", "external/vehicles")}
    assert [len(trial.runs) for trial in trials[:5]] == [1, 3, 3, 1, 1]
    assert all(trial.settings.domain in trial.after.path.parts for trial in trials if "External first" in trial.method)


def test_transfers_first_tokenizer_covers_both_corpora():
    first = trials_in(SHIPPED / "transfer.yaml")[1][1]
    assert (first.data, first.settings.vocabulary) == ("audiocaps", ("clotho",))
    with pytest.raises(InputError, match="`other`"):
        trials_in(SHIPPED / "transfer.yaml", other=None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("methods: {A: {after: B}, B: {}}", 'A: it continues "B", which must be listed above'),
        ("methods: {A: {train_on: domain}}", "needs a domain"),
        ("methods: {A: {sweep: {epochs: [1, 2]}}, B: {after: A}}", "cannot have a sweep"),
        ("methods: {A: {}, B: {after: A, method: lorra}}", "B: there is no method"),
        ("methods: {A: {epoch: 3}}", "epoch"),
        ("domains: animals\nmethods: {A: {}}", "should be a list"),
    ],
)
def test_a_faulty_plan_is_refused_before_anything_trains(tmp_path, text, message):
    (tmp_path / "plan.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        trials_in(tmp_path / "plan.yaml")


def test_a_domain_study_reports_its_runs_own_scores_and_repeats_nothing(toy, tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(grid, "_in_new_process", lambda train, _: started.append(train()))
    settings = as_config(toy.settings(epochs=8, validate_every=100))
    plan = {
        "seeds": [0, 1],
        "domains": ["animals"],
        "settings": {key: value for key, value in settings.items() if key not in ("seed", "domain")},
        "adaptation": {"epochs": 1, "batch_size": 16},
        "methods": {"Generic": {}, "<b>LoRA": {"after": "Generic", "sweep": {"learning_rate": [5.0, 0.01]}}},
    }
    (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))
    outcome = run_study(tmp_path / "plan.yaml", toy.data, tmp_path / "out")
    assert (outcome.failures, len(started)) == ({}, 5)

    generic, lora = read_table(tmp_path / "out/results-animals.csv", ["method"]).rows
    runs = [json.loads(path.read_text()) for path in tmp_path.glob("out/runs/*lora/*0.01/animals/*/metrics.json")]
    for column, part in (("cider_d", "domain"), ("outside_the_domain", "external")):
        assert generic[column] == f"{runs[0]['before'][part]['cider_d']:.3f}"
        assert lora[column].startswith(f"{fmean(run['test'][part]['cider_d'] for run in runs):.3f} ±")
    gain = fmean(run["test"]["domain"]["cider_d"] - run["before"]["domain"]["cider_d"] for run in runs)
    assert lora["minus_generic"].startswith(f"{gain:+.3f} (")
    page = outcome.page.read_text(encoding="utf-8")
    assert "&lt;b&gt;LoRA" in page
    assert "toy-test-0.wav" in page

    assert run_study(tmp_path / "plan.yaml", toy.data, tmp_path / "out").summary == outcome.summary
    assert len(started) == 5


def test_pooling_weighs_domains_by_their_clips_and_resamples_a_shared_clip_as_one():
    def domain(*names):
        return Manifest("x", tuple(CaptionedClip("test", name, (f"{name} one two three",)) for name in names))

    right, wrong = {name: f"{name} one two three" for name in "abc"}, dict.fromkeys("abc", "nothing")
    result = pooled_result([([right], domain("a", "b", "c")), ([wrong], domain("a", "b"))], "rouge_l")
    assert result.values["rouge_l"] == pytest.approx([3 / 5])
    # Drawing only "a" and "b" gives a half, and only "c" gives 1. Separate draws could give less than a half.
    assert (result.resampled["rouge_l"].min(), result.resampled["rouge_l"].max()) == pytest.approx((0.5, 1))
