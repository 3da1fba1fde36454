import json

import pytest
from corpus_layouts import write_long_sound
from sonar_cls.data.annotations.recordings import read_recordings
from sonar_cls.data.audits.annotations import audit_annotations

MONDAY, TUESDAY = "20200106_000000", "20200107_000000"


def write_days(root, monday, tuesday):
    for name, text in {MONDAY: monday, TUESDAY: tuesday}.items():
        write_long_sound(root / f"{name}.wav", 10)
        (root / f"{name}.txt").write_text(text)
    return root


def test_sound_annotations_are_counted_and_raise_no_warning(tmp_path):
    audit = audit_annotations(read_recordings(write_days(tmp_path, "1\t2\tup\n3\t6\tup\n7\t8\t?\n", "8\t10\tup\n")))
    up = json.loads(json.dumps(audit.as_dict()))["classes"]["up"]
    assert [up[name] for name in ("events", "recordings", "groups", "shortest", "median", "longest")] == [
        3,
        2,
        2,
        1,
        2,
        3,
    ]
    assert (audit.unknown, audit.warnings) == (1, [])
    assert "1.00, 2.00, 3.00" in audit.as_text()


def test_each_kind_of_mistake_is_found_and_said(tmp_path):
    write_days(tmp_path, "1\t2\tup\n\\\t600\t900\n3\t4\tmoan\n5\t6\tup\n", "9\t12\tup\n")
    (tmp_path / "lost.txt").write_text("1\t2\tup\n")
    audit = audit_annotations(read_recordings(tmp_path))
    assert [(each.end, each.limit) for each in audit.past_the_end + audit.above_nyquist] == [(12, 10), (2, 500)]
    assert (audit.tables_without_audio, audit.in_one_group) == (("lost.txt",), {"moan": "2020-01-06"})
    assert audit.as_text().count("Warning: ") == 1


@pytest.mark.parametrize(
    ("usual", "rare", "is_slip"),
    [
        *(("upcall", rare, True) for rare in ("up/call", "upcal", "upcalls", "upclal", "upcell")),
        ("upcall", "downcall", False),
        ("upcall", "-upcall", False),
        ("song type 1", "song type 2", False),
        ("WOTH", "WOTS", False),
    ],
)
def test_a_label_one_keystroke_from_a_common_one_is_a_slip(tmp_path, usual, rare, is_slip):
    write_days(tmp_path, "".join(f"{i}\t{i + 1}\t{usual}\n" for i in range(3)), f"1\t2\t{rare}\n")
    assert audit_annotations(read_recordings(tmp_path)).slips == ((rare, usual),) * is_slip
