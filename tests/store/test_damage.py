"""Finished steps whose files have since been deleted or cut short."""

import pytest

from tests.cluster import sweeps
from tests.steps_runner import run_steps
from tradeoff.cli import show
from tradeoff.engine.survey import Survey
from tradeoff.report.results import collect
from tradeoff.workflow.plan import plan, status


@pytest.mark.slow
def test_all_the_damage_is_named_at_once_and_only_that_is_done_again(either, tmp_path, capsys):
    sweep, files = sweeps.cheap_sweep(tmp_path, seeds=[0, 1, 2]), either.files
    before = run_steps(sweep, either)
    rows = collect(before)
    deleted, cut, _ = (before.marker(step) for step in sweeps.steps_of(before, "learn"))
    unreadable = before.marker(sweeps.steps_of(before, "downstream")[0])  # A child of `deleted`.
    files.delete_folder(deleted.folder)
    files.write(f"{cut.folder}/representation.safetensors", b"cut")
    files.write(f"markers/{unreadable.key}/{unreadable.attempt}.json", b"{")

    survey = Survey.take(sweep, either)
    show.status(status(survey))

    summary, count, *table = capsys.readouterr().out.splitlines()
    assert summary == "7 steps: 3 done, 4 waiting." and count.startswith("3 of the waiting steps")
    assert sum("damaged: " in line for line in table) == 3
    assert survey.damage[deleted.key].endswith("representation.safetensors is missing")
    assert "has 3 bytes, not" in survey.damage[cut.key]
    assert survey.damage[unreadable.key].endswith(".json is unreadable")

    run_steps(sweep, either)
    after = Survey.take(sweep, either)
    redone = {key for key, marker in after.markers.items() if marker != before.markers[key]}
    assert after.finished and after.damage == {} and redone == survey.damage.keys()
    assert collect(after).equals(rows)


@pytest.mark.parametrize("content", [b"", b"[]", b'{"files": {}}', b"\xff"])
def test_a_marker_with_any_other_content_is_damage(in_folder, content):
    in_folder.files.write("markers/key/000.json", content)
    attempts = in_folder.markers.attempts("key")
    assert (attempts.whole, attempts.damage) == ([], ["markers/key/000.json is unreadable"])


def test_damaged_notes_stop_no_command(in_folder, tmp_path):
    survey = Survey.take(sweeps.cheap_sweep(tmp_path), in_folder)
    for name in (f"failures/{survey.graph.steps[0].key}/1", "rates/1"):
        in_folder.files.write(f"{name}.json", b"{")
    assert status(survey)[0]["state"] == "failed"
    assert len(plan(survey)["steps"]) == 3


def test_the_status_of_a_long_sweep_lists_what_needs_attention(in_folder, tmp_path, capsys):
    survey = Survey.take(sweeps.cheap_sweep(tmp_path, seeds=list(range(150))), in_folder)
    in_folder.failures.record(sweeps.steps_of(survey, "learn")[99].key, "KeyError", "")
    show.status(status(survey))
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "301 steps: 299 waiting, 1 failed, 1 blocked."
    assert len(lines) < 10 and any("seed=99" in line and "KeyError" in line for line in lines)
