import csv
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from aac_caption.cli import main
from scipy import stats

HEADER = ["file_name", "caption_predicted"]
CLIPS = {
    " a.wav": ("a dog barks", "A dog barks."),
    "b.wav": ("birds sing", "Birds chirp"),
    "=c.wav": ("wind", "A car passes"),
}


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        try:
            main(list(map(str, arguments)))
            code = 0
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        assert code == status, err
        return json.loads(out) if "--json" in arguments else out + err

    return run


@pytest.fixture
def score(run, write_csv):
    references = write_csv("refs.csv", ["file_name", "caption"], *([name, pair[1]] for name, pair in CLIPS.items()))

    def score(*options, names=tuple(CLIPS), status=0):
        rows = ([name, CLIPS.get(name, ["x"])[0]] for name in names)
        return run("score", write_csv("system.csv", HEADER, *rows), "--references", references, *options, status=status)

    return score


def test_clips_are_joined_by_name_and_not_by_order(score, tmp_path):
    result = score("--json", "--per-clip", tmp_path / "clips.csv", names=list(CLIPS)[::-1])
    assert result == score("--json")
    assert (result["clips"], result["rouge_l"]) == (3, pytest.approx(0.5))
    assert "aac-caption fetch" in result["unavailable"]["spider"]
    assert "spider" not in result
    with (tmp_path / "clips.csv").open(newline="") as file:
        per_clip = {row["file_name"]: float(row["rouge_l"]) for row in csv.DictReader(file)}
    assert per_clip == pytest.approx({" a.wav": 1, "b.wav": 0.5, "'=c.wav": 0})


def test_missing_extra_and_repeated_clips_are_named_in_one_line(score):
    message = score(names=[" a.wav", "b.wav", "b.wav", "z.wav"], status=1)
    assert message.count("\n") == 1
    assert all(part in message for part in ["1 missing: '=c.wav'", "1 extra: 'z.wav'", "1 repeated: 'b.wav'"])


def test_missing_clips_are_left_out_only_when_allowed_and_then_listed(score):
    result = score("--allow-missing", "--json", names=[" a.wav", "b.wav"])
    assert (result["clips"], result["left_out"], result["rouge_l"]) == (2, ["=c.wav"], pytest.approx(0.75))
    assert "None of the 3 clips" in score("--allow-missing", names=[], status=1)


def test_a_domain_or_its_external_part_is_scored_alone(score):
    inside = score("--domain", "animals", "--json")
    assert (inside["clips"], inside["rouge_l"]) == (2, pytest.approx(0.75))
    assert inside == score("--domain", "animals", "--json", names=[" a.wav", "b.wav"])
    outside = score("--domain", "animals", "--external", "--json")
    assert (outside["clips"], outside["rouge_l"], outside["intervals"]) == (1, 0, {})
    assert "one clip" in outside["unavailable"]["cider_d"]


def test_a_metric_asked_for_by_name_that_cannot_run_fails_the_command_after_the_others_are_shown(score):
    output = score("--metrics", "rouge_l,spider", status=1)
    assert "0.5000" in output
    assert "unavailable: spider." in output


def test_an_existing_file_is_replaced_only_when_asked(score, tmp_path):
    file = tmp_path / "clips.csv"
    file.write_text("precious")
    assert "--overwrite" in score("--per-clip", file, status=1)
    assert file.read_text() == "precious"
    score("--per-clip", file, "--overwrite")
    assert file.read_text().startswith("file_name,caption_predicted,bleu_1")


def test_audiocaps_is_scored_under_the_names_of_its_files(run, write_csv, tmp_path):
    header = ["audiocap_id", "youtube_id", "start_time", "caption"]
    write_csv("ac/train.csv", header, [1, "other", 0, "hum"])
    write_csv("ac/test.csv", header, [1, "-x", 30, "rain"], [2, "y", 0, "wind"], [3, "-x", 30, "it pours"])
    system = write_csv("system.csv", HEADER, ["C:\\test\\y_0.flac", "wind"], ["Y-x.wav", "it pours"])
    assert run("score", system, "--references", tmp_path / "ac", "--json")["rouge_l"] == 1


def test_the_published_system_gets_its_scores_and_the_intervals_of_a_t_test(run, golden):
    folder = golden.folder
    result = run("score", folder / "candidates.csv", "--references", folder / "references.csv", "--json")
    for name in ("bleu_1", "bleu_4", "rouge_l", "cider_d"):
        assert result[name] == pytest.approx(golden.corpus[name], abs=1e-9)
        assert result["intervals"][name][0] < result[name] < result["intervals"][name][1]
    t_interval = stats.ttest_1samp(golden.per_clip["cider_d"], 0).confidence_interval()
    assert result["intervals"]["cider_d"] == pytest.approx(t_interval, abs=0.004)


def test_the_paired_test_sees_a_small_steady_gain_that_the_two_intervals_hide(run, write_csv):
    words = [f"w{number}" for number in range(20)]
    right = np.random.default_rng(0).integers(1, 19, 60)
    gain = np.arange(60) % 2

    def system(name, counts):
        return write_csv(name, HEADER, *([i, " ".join(words[:n] + ["x"] * (20 - n))] for i, n in enumerate(counts)))

    references = write_csv("refs.csv", ["file", "caption"], *([clip, " ".join(words)] for clip in range(60)))
    arguments = ["score", system("new.csv", right + gain), "--references", references, "--baseline"]
    result = run(*arguments, system("old.csv", right), "--json")
    difference = result["differences"]["rouge_l"]
    t_interval = stats.ttest_rel((right + gain) / 20, right / 20).confidence_interval()
    assert difference["value"] == pytest.approx(0.025)
    assert (difference["low"], difference["high"]) == pytest.approx(t_interval, abs=0.001)
    assert difference["p_value"] < 0.01
    assert result["baseline"]["intervals"]["rouge_l"][1] > result["rouge_l"]
    assert "+0.0250" in run(*arguments, system("old.csv", right))
    assert run(*arguments, arguments[1], "--json")["differences"]["rouge_l"]["p_value"] == 1


def test_scoring_without_tools_imports_no_torch(write_csv):
    table = write_csv("x.csv", ["file_name", "caption"], ["a", "a dog"], ["b", "rain"])
    script = (
        "import sys; from aac_caption.cli import main; main(); assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, "score", table, "--references", table], text=True)
    assert "rouge_l     1.0000" in output


def test_keywords_counts_each_domain_and_its_external_part_in_each_split(run, write_csv):
    rows = [["a", "x", "train", "dog;park"], ["b", "x", "train", "car;park"], ["c", "A cat", "test", ""]]
    table = write_csv("x.csv", ["file", "caption", "split", "keywords"], *rows)
    result = run("keywords", table, "--json")
    assert result["domains"]["animals"] == {"inside": {"train": 1, "test": 1}, "external": {"train": 1, "test": 0}}
    assert result["keywords"] == {"park": 2, "car": 1, "dog": 1}
    assert run("keywords", table, "--domain", "pets=dog,cat", "--json")["keywords"] == {"dog": 1, "park": 1}
    assert "external to vehicles" in run("keywords", table)


def test_keywords_that_the_terminal_cannot_show_are_escaped(write_csv):
    table = write_csv("x.csv", ["file_name", "caption"], ["a", "café"])
    command = [sys.executable, "-c", "from aac_caption.cli import main; main()", "keywords", table]
    assert rb"caf\xe9" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_fetch_says_what_is_ready_and_fails_if_something_is_not(run):
    assert "ready: rouge_l\nunavailable: meteor." in run("fetch", "--check", "--metrics", "rouge_l,meteor", status=1)
    assert "unavailable" not in run("fetch", "--metrics", "fast")


def test_intervals_resample_groups_so_that_more_cuts_of_the_same_tapes_do_not_narrow_them(write_csv, capsys):
    def interval(cuts):
        names = [(f"{tape}-{cut}.wav", tape) for tape in range(6) for cut in range(cuts)]
        truth = write_csv("a.csv", ("file_name", "caption", "group"), *((name, "rain", tape) for name, tape in names))
        said = write_csv(
            "b.csv", ("file_name", "caption"), *((name, ["rain", "wind"][tape % 2]) for name, tape in names)
        )
        main(["score", str(said), f"--references={truth}", "--metrics=rouge_l", "--json"])
        return json.loads(capsys.readouterr().out)["intervals"]["rouge_l"]

    # Of six tapes that are right by a toss, 1 to 5 are in 97% of the draws.
    assert interval(1) == interval(20) == pytest.approx([1 / 6, 5 / 6])
