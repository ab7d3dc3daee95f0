"""A run's state is large, and is rebuilt in every round."""

import gc

from tracepin.config.project import Config
from tracepin.model.run import RunRequest
from tracepin_console.runs import runner
from tracepin_scheduler.run_state import RunState


def test_a_rounds_state_is_freed_without_the_cycle_collector(project, folder):
    project.pin(20)
    config = Config.model_validate(project.config)
    gc.collect()
    gc.disable()
    try:
        with project.database() as database:
            run_id = runner.start_run(config, database, RunRequest(suite="desk", append_prompt="Be kind."))
            assert runner.run_to_end(config, database, run_id).report
        assert not [each for each in gc.get_objects() if type(each) is RunState]
    finally:
        gc.enable()


def test_large_cases_are_cut_into_smaller_shards(project, folder, monkeypatch):
    project.pin(20)
    one_pass = ("run", "desk", "--model", "twin", "--no-baseline")
    whole = folder.tracepin(*one_pass, expect=None).report
    monkeypatch.setattr("tracepin_scheduler.rounds.BYTES_A_SHARD", 1)
    cut = folder.tracepin(*one_pass, expect=None).report
    [(cases,)] = project.query("SELECT count(*) FROM suite_cases")
    shards = project.query("SELECT count(*) FROM shards WHERE round = 1 GROUP BY run_id ORDER BY run_id")
    assert shards == [(1,), (cases,)]
    assert cut["cases"] == whole["cases"] == cases
