import io
import subprocess
import sys
import tracemalloc
from pathlib import Path

import audiofeat
import numpy as np
import pytest
import sonar_cls
import soundfile
from petl_methods.experiment.files import read_table
from PIL import Image
from sonar_cls import InputError
from sonar_cls.acoustics.stretches import stretches_of, stretches_over
from sonar_cls.cli import main
from sonar_cls.pages.lofar_demon import ship_picture
from sonar_cls.results.lines import propeller_text
from sonar_cls.surveys.lines import Analyst
from vessel_passes import Vessel, passing, sea

RATE = 4000
FREIGHTER = Vessel(shaft=2.4, blades=5, firing=37, pumps=(412, 688), speed=7, metres=200, closest=50)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_hum(name="hum.wav", seconds=8, rate=RATE, hz=30, silent=()):
    """A tone of -23 dB over white noise of -26 dB."""
    time = np.arange(round(seconds * rate)) / rate
    samples = sea("white", np.random.default_rng(0), seconds, rate) + 0.1 * np.sin(2 * np.pi * hz * time)
    for start, end in silent:
        samples[(time >= start) & (time < end)] = 0
    soundfile.write(name, samples, rate)
    return name


def rows(path):
    return read_table(path, ["path"]).rows


def darkest_column(png, box):
    return np.asarray(Image.open(io.BytesIO(png)).convert("L").crop(box)).mean(axis=0).argmin()


def test_a_passage_gives_one_row_for_each_line_and_is_loudest_at_its_closest(capsys):
    soundfile.write("pass.wav", passing(FREIGHTER, np.random.default_rng(0), 100, RATE, 20, 10, fades=True), RATE)
    main(["lines", "pass.wav"])
    assert "pass.wav: 8 tonals, shaft rate 2.40 Hz, blade rate 12.00 Hz, 5 blades." in capsys.readouterr().out
    table = rows("lines.csv")
    assert [float(row["hz"]) for row in table] == pytest.approx([2.4, 12, *FREIGHTER.tonals], abs=0.3)
    assert {(row["start"], row["end"]) for row in table} == {("0.0", "100.0")}
    assert [row["harmonic"] for row in table] == ["1", "5", *"123456", "", ""]
    assert [row["blades"] for row in table if row["blades"]] == ["5"]
    extremes = [688 * FREIGHTER.doppler(start, start + 20) for start in (80, 0)]
    assert [float(table[-1][name]) for name in ("low_hz", "high_hz")] == pytest.approx(extremes, abs=0.5)
    assert max(rows("lines_levels.csv"), key=lambda row: float(row["broadband"]))["start"] == "40.0"
    assert darkest_column(Path("lines_annotations/pass.png").read_bytes(), (60, 420, 1060, 660)) in (119, 120)


@pytest.mark.parametrize(("sensitivity", "unit"), [(None, "full scale"), (176.5, "1 µPa"), (-176.5, "1 µPa")])
def test_levels_are_of_full_scale_unless_a_sensitivity_is_given(sensitivity, unit):
    (row,) = sonar_cls.lines(write_hum(hz=500), sensitivity=sensitivity).levels()
    assert row["unit"] == f"dB re {unit}"
    assert (row["500_hz"], row["broadband"]) == pytest.approx(np.add([-22.9, -21.4], abs(sensitivity or 0)), abs=0.15)


def test_dead_time_has_no_line_and_no_level_and_is_named():
    result = sonar_cls.lines(write_hum(seconds=50, silent=[(15, 23), (25, 26)]))
    assert [(row["start"], row["end"]) for row in result] == [
        pytest.approx(span, abs=0.01) for span in [(0, 15), (26, 50)]
    ]
    assert [row["broadband"] for row in result.levels()] == pytest.approx([-21.4] * 3, abs=0.15)
    (file,) = result.files()
    assert "no signal for 9 s, first at 15.0 s. Beside its gaps, 2 s" in file["notes"]


def test_awkward_files_are_named_and_cost_the_others_nothing(capsys):
    write_hum("slow.wav", rate=250), write_hum("stub.wav", 1), write_hum("dead.wav", silent=[(0, 8)])
    Path("cut.wav").write_bytes(Path(write_hum("=cut.wav")).read_bytes()[: 44 + 2 * 6 * RATE])
    Path("bad.wav").write_text("not audio")
    with pytest.raises(SystemExit) as end:
        main(["lines", "."])
    assert end.value.code
    assert "Traceback" not in capsys.readouterr().err
    assert {row["path"]: row["end"] for row in rows("lines.csv")} == {
        "=cut.wav": "8.0",
        "cut.wav": "6.0",
        "slow.wav": "8.0",
    }
    said = {row["path"]: row["error"] + row["notes"] for row in rows("lines_files.csv")}
    causes = {"bad": "damaged", "cut": "cut short", "dead": "no signal", "slow": "1,000 Hz", "stub": "lasts only 1 s"}
    assert [name for name, cause in causes.items() if cause not in said[f"{name}.wav"]] == []
    assert len(list(Path("lines_annotations").iterdir())) == 5


def test_a_channel_and_a_higher_top_can_be_chosen():
    channels = [soundfile.read(write_hum(hz=hz))[0] for hz in (30, 1500)]
    soundfile.write("two.wav", np.stack(channels, axis=1), RATE)
    assert [round(row["hz"]) for row in sonar_cls.lines("two.wav")] == [30]
    assert [round(row["hz"]) for row in sonar_cls.lines("two.wav", channel=1, max_frequency=5000)] == [1500]


def test_an_mp3s_frames_are_no_propeller():
    soundfile.write("noise.mp3", sea("white", np.random.default_rng(1), 12, 44100), 44100)
    soundfile.write("decoded.wav", *soundfile.read("noise.mp3"))
    assert [row["hz"] for row in sonar_cls.lines("decoded.wav")] == [pytest.approx(44100 / 576, abs=0.1)]
    assert list(sonar_cls.lines("noise.mp3")) == []


def test_a_repeat_measures_only_new_recordings_and_loses_nothing(monkeypatch):
    first = list(sonar_cls.lines(write_hum("a.wav"), "out.csv"))
    picture, measured, scores = Path("out_annotations/a.png").read_bytes(), [], Analyst.scores
    monkeypatch.setattr(Analyst, "scores", lambda self, sound: measured.append(sound.path) or scores(self, sound))
    both = ["a.wav", write_hum("b.wav")]
    assert list(sonar_cls.lines(both, "out.csv"))[:1] == first
    assert [Path(path).name for path in measured] == ["b.wav"]
    assert Path("out_annotations/a.png").read_bytes() == picture
    with pytest.raises(InputError, match="leaves out"):
        sonar_cls.lines("a.wav", "out.csv")
    with pytest.raises(InputError, match="other setting"):
        sonar_cls.lines(both, "out.csv", sensitivity=170)
    Path("out.csv").write_text("my notes")
    with pytest.raises(InputError, match="has been edited"):
        sonar_cls.lines(both, "out.csv")
    assert Path("out.csv").read_text() == "my notes"
    sonar_cls.lines("a.wav", "out.csv", overwrite=True)
    assert [path.name for path in Path("out_annotations").iterdir()] == ["a.png"]


@pytest.mark.parametrize(
    "options", [{"sensitivity": 0}, {"sensitivity": np.nan}, {"max_frequency": 1e6}, {"max_frequency": np.nan}]
)
def test_a_senseless_option_is_refused_before_anything_is_written(options):
    with pytest.raises(InputError, match=f"`{next(iter(options))}` must be from"):
        sonar_cls.lines(write_hum(), "out.csv", **options)
    assert [path.name for path in Path().iterdir()] == ["hum.wav"]


def test_memory_does_not_grow_with_length():
    peaks = []
    for seconds in (200, 800):
        name = write_hum(seconds=seconds, rate=2000)
        tracemalloc.start()
        sonar_cls.lines(name)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 600 * 2000  # A quarter of what the added samples would take.


def test_the_command_imports_neither_torch_nor_matplotlib():
    code = (
        "import sys; from sonar_cls.cli import main; main(); sys.exit(bool({'torch', 'matplotlib'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code, "lines", write_hum()], check=True, capture_output=True)
    assert len(rows("lines.csv")) == 1


@pytest.mark.parametrize("seconds", [5, 29.9, 30, 49.9, 50, 64])
def test_a_card_is_measured_in_the_stretches_that_lines_uses(seconds):
    whole = stretches_of(audiofeat.Clip(write_hum(seconds=seconds)), None, audiofeat.DeadTime())
    spans = [[each.start, each.end] for each in whole]
    assert stretches_over(0, seconds // 5 * 5, seconds).tolist() == spans
    assert stretches_over(seconds - 1, seconds - 1, seconds).tolist() == spans[-1:]


def test_a_card_gives_the_rates_of_lines_though_its_passage_ends_before_the_recording(monkeypatch):
    rng, texts = np.random.default_rng(0), []
    sound = np.r_[sea("white", rng, 10, RATE) / 100, passing(FREIGHTER, rng, 9, RATE, 20, 10)]
    soundfile.write("late.wav", sound, RATE)
    monkeypatch.setattr("sonar_cls.pages.canvas.Canvas.text", lambda _, x, y, text, *anchor: texts.append(text))
    ship_picture("late.wav", 0, 10)
    (tracks,) = sonar_cls.lines("late.wav").tracks.values()
    assert tracks["hz"][tracks["kind"] == "blade"] == pytest.approx([12], abs=0.1)
    assert {propeller_text(tracks), "DEMON, dB against Hz, of 0 to 19 s"} <= {*texts}


def test_a_ships_picture_shows_its_own_stretch_of_any_length(monkeypatch):
    soundfile.write(
        "two.wav", np.concatenate([soundfile.read(write_hum(seconds=100, hz=hz))[0] for hz in (200, 800)]), RATE
    )
    monkeypatch.setattr("sonar_cls.pages.lofar_demon._CARD_SAMPLES", 0)
    for start, end, hz in ((50, 51, 200), (199, 230, 800), (0, 100, 200), (110, None, 800)):
        column = darkest_column(ship_picture("two.wav", start, end), (56, 22, 386, 218))
        assert column == pytest.approx(0.33 * hz, abs=1)
    assert Image.open(io.BytesIO(ship_picture(write_hum(seconds=0.5)))).size == (720, 240)
    with pytest.raises(audiofeat.AudioError, match="it lasts 200 s"):
        ship_picture("two.wav", 200)
