"""What every task in the registry must do."""

import subprocess
import sys
from dataclasses import replace
from typing import get_args, get_type_hints

import pytest
from sonar_cls import InputError, TrainSettings, audit, train
from sonar_cls.cli.commands import COMMANDS
from sonar_cls.data.splits.leakage import find_leaks
from sonar_cls.study.page import COMPARISONS
from sonar_cls.workflows.tasks import TASKS

SCORES = {"classify": "accuracy", "detect": "average_precision"}
DATA = {"classify": "tones", "detect": "calls"}


def test_the_settings_and_the_studies_know_the_tasks_that_there_are():
    assert set(get_args(get_type_hints(TrainSettings)["task"])) == TASKS.keys() == COMPARISONS.keys()
    assert {task.command for task in TASKS.values()} <= COMMANDS.keys()


@pytest.mark.parametrize("name", TASKS)
def test_a_task_trains_on_the_split_that_its_audit_shows_and_reports_its_score(name, request, detecting, tmp_path):
    task, data = TASKS[name], request.getfixturevalue(DATA[name])
    settings = replace(detecting, task=name, backbone="none")
    manifest, split = task.divide(task.read(data, settings), settings.split)
    assert (set(split.parts), find_leaks(manifest, split)) == ({"train", "validation", "test"}, ())
    metrics = train([data], tmp_path, settings)
    assert metrics["split"]["fingerprint"] == audit(data, task=name).split.fingerprint
    assert min(metrics[part][SCORES[name]] for part in ("validation", "test")) > 0.9


@pytest.mark.parametrize(("name", "option"), [("classify", {"all_heard": True}), ("detect", {"subfolders": "vessel"})])
def test_an_option_of_another_task_is_refused(name, option, request):
    with pytest.raises(InputError, match=f"`{next(iter(option))}` is for"):
        audit(request.getfixturevalue(DATA[name]), task=name, **option)


def test_naming_train_and_auditing_import_no_torch(tones):
    code = f"import sys, sonar_cls; sonar_cls.train; sonar_cls.audit({str(tones)!r}); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
