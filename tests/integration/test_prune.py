"""Pruned runs: what stays, and what everything that reads one says."""

import pytest

from tests.support.chats import chat, says, user
from tracepin.errors import UsageError
from tracepin.services.erase import Filter, erase
from tracepin.services.review import labelled_pairs
from tracepin.store import trends
from tracepin_console.api import Project
from tracepin_console.web import case_list, case_page, review_pages, run_pages
from tracepin_console.web.page_request import PageRequest
from tracepin_scheduler.service import keep_up

NOW = 1e-9  # days
PRUNED = "were pruned"
on_sqlite, on_postgres = (pytest.mark.parametrize("database_kind", [kind]) for kind in ("sqlite", "postgres"))


@pytest.fixture
def api(folder, project, database_url, monkeypatch):
    """Twelve orders in each of two releases. The new one and the model `vague` have no idea."""
    monkeypatch.setenv("TRACEPIN_DATABASE", database_url)
    project.env["TRACEPIN_DATABASE"] = database_url

    def judge(request, _):
        is_a_vague = '"answer_a":"No idea' in request["messages"][-1]["content"].replace('": ', '":')
        return f'{{"verdict": "{"b_better" if is_a_vague else "a_better"}", "reason": "It does not help."}}'

    folder.model("judge", judge)
    folder.model("desk", lambda *_: "It is on its way.")
    folder.model("vague", lambda *_: "No idea, sorry.")
    records = [
        chat(user(f"Where is order {n}?"), says(answer), id=f"{release}-{n}", metadata={"release": release, "task": n})
        for release, answer in (("old", "It is on its way."), ("new", "No idea, I fear."))
        for n in range(12)
    ]
    Project().import_traces(project.write_traces(records))
    Project().pin("desk", where="trace_id LIKE 'old%'")
    return Project()


def ask(database, page, form=None, **given):
    request = PageRequest(database, {"run": "1"} | given, form or {}, {})
    return page(request)


def review(database, position, decision="agree"):
    form = {"decision": decision, "reviewer": "tester", "note": "Checked twice."}
    return ask(database, review_pages.review, form, position=str(position))


@on_sqlite
def test_a_pruned_run_keeps_its_verdict_trend_and_reviews_and_says_what_is_gone(api, folder, project, database):
    report = api.run("desk", model="vague")
    kept, gone, *_ = api.cases(report, standing="regression")
    assert review(database, kept.result.position).status == 303

    def lasting():
        with database.read() as connection:
            pairs, trend = list(labelled_pairs(connection, None)), trends.trend(connection, "desk", 5)
        return pairs, trend, project.query("SELECT * FROM baselines"), project.query("SELECT * FROM reviews")

    before = lasting()
    assert all(before)
    assert "run_retention_days" in folder.tracepin("runs", "prune", expect=2).output
    assert "Pruned 0 runs" in folder.tracepin("runs", "prune", "--days", "1").output
    assert "Pruned 1 run " in folder.tracepin("runs", "prune", "--days", str(NOW)).output

    assert lasting() == before
    assert api.report(1) == report.as_pruned()
    assert project.query("SELECT verdict FROM run_facts WHERE pruned") == [("regression",)]
    for view in ("replay_facts", "result_facts"):
        assert project.query(f"SELECT DISTINCT case_name FROM {view}") == [(kept.name,)]
    resumed = folder.tracepin("resume", "1", expect=1).output
    assert PRUNED in resumed
    assert not any(step in resumed for step in ("--case", "tracepin accept", "tracepin blame"))
    assert "(pruned)" in folder.tracepin("runs", "list").output
    assert "No idea" in folder.tracepin("runs", "show", "1", "--case", kept.name).output
    for words in (("runs", "show", "1", "--case", gone.name), ("accept", "1", "--reason", "x"), ("blame", "1")):
        assert PRUNED in folder.tracepin(*words, expect=2).output
    for page in (run_pages.verdict, case_list.case_list, case_page.one_case):
        assert PRUNED in ask(database, page, position=str(kept.result.position)).text
    assert "Checked twice." in ask(database, case_list.case_csv, show="reviewed").text
    assert review(database, kept.result.position, "overrule").status == 400
    for page in (case_page.one_case, case_list.case_csv):
        with pytest.raises(UsageError, match=PRUNED):
            ask(database, page, position=str(gone.result.position))
    with pytest.raises(UsageError, match=PRUNED):
        api.cases(1)

    erase(database, Filter(contains="order"), for_real=True)
    assert "Where is order" not in str(project.query("SELECT report FROM runs"))
    assert api.report(1).verdict == "regression"


@on_postgres
def test_the_scheduler_spares_what_is_unfinished_or_held(api, project, database):
    project.configure(policy={"signals": {"latency": "off"}, "review": {"hold": "all", "hold_sample": 1}})
    assert Project().run("desk", no_baseline=True).candidates[0].awaits_review
    api.run("desk", model="vague", no_baseline=True, max_calls=8)
    api.run("desk", no_baseline=True)

    keep_up(api.config.model_copy(update={"run_retention_days": NOW, "refresh_days": False}), database)

    assert project.query("SELECT run FROM run_facts WHERE pruned") == [(3,)]
    assert api.resume(2, max_calls=1000).verdict == "regression"


def copies(project):
    return {name for (name,) in project.query("SELECT case_name FROM case_facts WHERE suite = 'compare:release'")}


@on_postgres
def test_a_comparisons_copies_go_with_the_last_run_that_has_them_unless_reviewed(api, folder, project, database):
    report = api.compare("release", "old", "new", pair_by="task")
    reviewed = api.cases(report)[0]
    review(database, reviewed.result.position)
    api.compare("release", "old", "new", pair_by="task", max_calls=4)

    folder.tracepin("runs", "prune", "--days", str(NOW))
    assert len(copies(project)) == 12
    assert api.resume(2, max_calls=100).verdict == "regression"
    folder.tracepin("runs", "prune", "--days", str(NOW))

    assert copies(project) == {reviewed.name}
    assert len(project.query("SELECT digest FROM cases")) == 12 + 1
    assert len(project.query("SELECT id FROM reviews")) == 1
    assert PRUNED in folder.tracepin("resume", "2", expect=1).output
    erase(database, Filter(frozenset([reviewed.name])), for_real=True)
    assert "I fear" not in str(project.query("SELECT report FROM runs"))
    assert ask(database, run_pages.verdict).status == ask(database, run_pages.all_runs).status == 200


@on_postgres
def test_a_comparisons_copy_goes_with_either_trace_of_its_pair(api, folder, project, database):
    api.compare("release", "old", "new", pair_by="task")
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE traces SET started_at = '2020-01-01' WHERE id IN ('old-0', 'new-1')")

    assert "Deleted 2 traces" in folder.tracepin("traces", "prune", "--days", "365").output

    assert copies(project) == {f"old-{n}" for n in range(2, 12)}
    assert api.report(1).verdict == "regression"
