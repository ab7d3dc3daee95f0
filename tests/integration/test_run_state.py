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
