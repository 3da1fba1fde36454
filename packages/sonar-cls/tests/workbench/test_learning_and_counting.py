"""One project, taken through two models by the requests that its page makes."""

import csv
import io
import zipfile

import numpy as np
import pytest
import sonar_cls
from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.data.annotations.synthetic_calls import simulate_calls
from sonar_cls.workbench.finds import FIND, Finds
from workbench_client import bare_copy, served


def overlaps(one, other):
    return min(one.end, other["end"]) - max(one.start, other["start"]) > 0.3


def judge(client, cards):
    for card in cards:
        is_call = any(call.label == card["label"] and overlaps(call, card) for call in client.truth[card["name"]])
        verdict = {"kind": "verdict", "verdict": "accepted" if is_call else "rejected", "key": str(card)}
        place = {name: card[name] for name in ("recording", "start", "end", "low", "high", "label")}
        assert client.mark(**place, **verdict).status_code == 200


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rounds")
    truth = bare_copy(simulate_calls(folder / "calls", days=4, seconds=300, loudness=4), folder / "audio")
    with served(folder / "audio", folder / "project") as client:
        client.truth, client.project = truth, folder / "project"
        assert "nothing to learn from" in client.post("work", json={"job": "learn"}).text
        for call in next(iter(truth.values()))[:5]:
            client.mark(1, call.start, call.end, low=call.low, high=call.high)
        client.work("like")
        client.like = client.ask("queue", queue="like")["cards"]
        judge(client, client.like)
        client.work("learn")
        judge(client, client.ask("queue", queue="doubtful")["cards"][:12])
        client.work("learn")
        yield client


def test_the_like_of_five_boxes_are_calls_and_never_those_boxes(client):
    boxes = next(iter(client.truth.values()))[:5]
    assert sum(any(overlaps(call, card) for call in client.truth[card["name"]]) for card in client.like) >= 20
    assert not [card for card in client.like if card["recording"] == 1 and any(overlaps(box, card) for box in boxes)]


def test_a_model_its_count_and_the_record_say_that_it_may_be_missing_calls(client, monkeypatch):
    unjudged = np.array([(recording, 0, 1, 0, 0.2) for recording in (1, 2, 3)], FIND)
    monkeypatch.setattr(Finds, "just_below", property(lambda _: {"upsweep": unjudged}))
    said = (
        client.ask("models")["notes"][0],
        client.ask("counts")["warnings"][0],
        client.get("downloads/record.html").text,
    )
    assert all("may be missing many calls that you would label upsweep" in each for each in said)


def test_a_model_is_a_run_that_detect_takes_and_it_finds_the_calls(client):
    name, calls = list(client.truth.items())[-1]
    found = sonar_cls.Detector(client.project / "models/2").detect(client.project.parent / "audio" / name)
    shown = sorted(client.ask("recordings/4")["detections"], key=lambda each: each["start"])
    assert [each["start"] for each in shown] == [each.start for each in found]
    assert sum(any(overlaps(call, each) for each in shown) for call in calls if call.label == "upsweep") >= 12


def test_the_score_trace_peaks_at_a_detection(client):
    best = max(client.ask("recordings/4")["detections"], key=lambda each: each["score"] * (each["start"] > 3))
    trace = client.ask("recordings/4/scores", start=best["start"] - 2, end=best["end"] + 2, label="upsweep")
    assert max(trace["scores"]) == pytest.approx(best["score"], abs=0.05)
    assert max(trace["scores"][0], trace["scores"][-1]) < 0.1


def test_models_are_compared_only_on_marks_that_neither_learnt_from(client):
    every = sonar_cls.read_annotations(client.project / "marks.sqlite")
    lessons = (sonar_cls.read_annotations(client.project / f".lessons/{model}.sqlite") for model in (1, 2))
    learnt = {(event.path, event.start) for own in lessons for event in own if event.status != "unknown"}
    fresh = [event.status for event in every if (event.path, event.start) not in learnt]
    answer = client.ask("models")
    total = answer["compared"]["total"]
    assert (answer["against"], total["calls"], total["rejected"]) == (1, fresh.count("present"), fresh.count("absent"))
    assert 0 < len(fresh) < len(every) / 3
    assert sum(day["calls"] for day in answer["compared"]["days"]) == total["calls"] >= total["found"][1] > 0
    assert [(event.path, event.start) in learnt for event in every[:5]] == [True] * 5


def test_going_back_shows_the_earlier_models_detections(client):
    scores = {}
    for model in (1, 2):
        client.post("model", json={"model": model})
        scores[model] = sorted(each["score"] for each in client.ask("recordings/4")["detections"])
        events = sonar_cls.read_annotations(client.project / f"surveys/model-{model}.csv")
        assert scores[model] == pytest.approx(sorted(each.score for each in events if "0504" in each.path))
    assert scores[1] != scores[2]
    assert client.post("model", json={"model": 3}).text == "There is no model 3."


def test_the_sample_and_the_count_are_those_of_the_commands(client):
    events, cards = client.project / "surveys/model-2.csv", client.ask("queue", queue="sample")["cards"]
    drawn = [each.start for each in sonar_cls.sample(events, 1000)]
    assert [card["start"] for card in cards] == [start for start in drawn if start in {e["start"] for e in cards}]
    assert {card["score"] for card in cards} == {None}
    judge(client, cards[:6])
    counts = sonar_cls.count(events, client.project)
    assert client.ask("counts")["summary"] == counts.summary()
    downloaded = list(csv.DictReader(io.StringIO(client.get("downloads/counts.csv").content.decode("utf-8-sig"))))
    for own, row in zip(downloaded, counts, strict=True):
        assert float(own.pop("recorded_hours")) == pytest.approx(row.pop("recorded_hours"), abs=1e-5)
        assert own == {name: "" if cell is None else str(cell) for name, cell in row.items()}
    assert not [each for each in client.ask("counts")["warnings"] if "another table" in each]
    record = client.get("downloads/record.html").text
    assert counts.summary() in record
    assert "Counts of project, by model 2" in record
    assert "another table" not in record
    assert "The audio was recorded between 2024-05-01 and 2024-05-04." in record


def test_reviewers_who_disagree_are_told_and_the_call_is_unsure_in_counts_and_in_training(client):
    call, (before,) = client.like[0], client.ask("status")["classes"]
    place = {name: call[name] for name in ("recording", "start", "end")}
    said = client.mark(**place, kind="verdict", verdict="rejected", reviewer="B").json()
    assert said["warning"].startswith("A judged the sound")
    counts, commanded = client.ask("counts"), sonar_cls.count(client.project / "surveys/model-2.csv", client.project)
    assert counts["totals"][0]["unsure"] == commanded.totals()[0]["unsure"] == len(commanded.disagreements) == 1
    assert any("disagree" in each for each in counts["warnings"])
    assert client.ask("status")["classes"] == [before | {"accepted": before["accepted"] - 1}]
    entries = read_recordings(client.project.parent / "audio", annotations=client.project).entries
    assert sum(len(entry.labels) for entry in entries) == before["accepted"] - 1
    assert [card["start"] for card in client.ask("queue", queue="judged", reviewer="B")["cards"]] == [call["start"]]


def test_the_downloads_hold_raven_tables_of_the_marks_and_of_the_detections(client, tmp_path):
    client.work("detections")
    for name in ("marks", "detections"):
        zipfile.ZipFile(io.BytesIO(client.get(f"downloads/{name}.zip").content)).extractall(tmp_path / name)
    marked, found = (
        sum(len(sonar_cls.read_annotations(table)) for table in (tmp_path / name).rglob("*.selections.txt"))
        for name in ("marks", "detections")
    )
    assert marked == client.ask("status")["classes"][0]["accepted"]
    assert found == len(sonar_cls.read_annotations(tmp_path / "detections/events.csv"))
    assert found == client.ask("models")["models"][1]["detections"]


def test_the_count_and_its_record_own_up_to_a_marked_call_that_the_model_does_not_detect(client):
    client.mark(4, 0.1, 0.4)
    (said,) = (each for each in client.ask("counts")["warnings"] if "that this model does not detect" in each)
    assert said in client.get("downloads/record.html").text


def test_a_recording_that_vanishes_is_named_and_learning_goes_on_without_it(client):
    gone = client.project.parent / "audio" / list(client.truth)[1]
    gone.rename(gone.with_suffix(".away"))
    try:
        assert gone.name in " ".join(client.work("learn")["notes"])
        assert f"has not searched 1 recording: {gone.name}" in client.ask("models")["notes"][-1]
    finally:
        gone.with_suffix(".away").rename(gone)


def test_work_can_be_stopped_and_leaves_the_rest_usable(client):
    model = client.ask("status")["model"]
    client.post("work", json={"job": "learn"})
    assert "Other work is under way" in client.post("work", json={"job": "learn"}).text
    assert client.mark(1, 0.5, 0.7).status_code == 200
    client.post("work/stop")
    status = client.ask("status")
    assert (status["work"]["outcome"], status["model"], status["is_model_behind"]) == ("stopped", model, True)
