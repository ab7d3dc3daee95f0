"""Redaction, filters, SQL, the audit and erasure, on both databases."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model
from tracepin_console.demo.rail_desk import Desk


@pytest.fixture
def project(project, database_url):
    """Twenty conversations, a day apart, each with its own traveller in the prompt and the metadata."""
    project.env["TRACEPIN_DATABASE"] = database_url
    project.skip_ramp()
    records = list(rail_desk.conversations(20, topic="luggage"))
    for number, record in enumerate(records):
        record["timestamp"] = (datetime.now(UTC) - timedelta(days=number, hours=1)).isoformat()
        record["metadata"] |= {"user": f"traveller{number}@example.com", "plan": ("=free", "pro")[number % 2]}
        record["messages"][0]["content"] += f" Ticket T{number}X belongs to traveller{number}@example.com."
    records[0]["metadata"]["odd"] = "\x00\ud83d"
    project.tracepin("import", project.write_traces(records))
    return project


def exported_ids(project, *filters):
    return {json.loads(line)["id"] for line in project.tracepin("traces", "export", *filters).output.splitlines()}


def everything_stored(project):
    tables = ("traces", "shared_parts", "cases", "replays", "runs", "shards", "baselines", "suites", "suite_cases")
    in_files = b"".join(path.read_bytes() for path in project.folder.glob("tracepin.db*")).decode("latin-1")
    return in_files + str([project.query(f"SELECT * FROM {table}") for table in tables])


def test_addresses_are_never_stored_and_filters_still_find_them(project):
    assert "traveller" not in everything_stored(project)
    assert exported_ids(project, "--meta", "user=traveller3@example.com") == {"chat-3"}
    assert exported_ids(project, "--contains", "traveller4@example.com") == {"chat-4"}
    since = (datetime.now(UTC) - timedelta(days=4)).isoformat()
    assert exported_ids(project, "--since", since, "--where", "metadata ->> 'plan' LIKE 'p%'") == {"chat-1", "chat-3"}
    listing = project.tracepin("traces", "list", "--limit", 2).output
    assert ("chat-1 " in listing, "chat-2 " in listing, "2 of 20 traces" in listing) == (True, False, True)
    assert "user: How much can I bring" in project.tracepin("traces", "show", "chat-3").output


def test_sql_reads_the_views_and_can_change_nothing(project):
    project.tracepin("pin", "desk", "--all")
    project.tracepin("run", "desk", "--smoke")
    plans = "SELECT DISTINCT metadata ->> 'plan' AS plan FROM trace_facts"
    assert set(project.tracepin("sql", plans, "--format", "csv").output.split()) == {"plan", "'=free", "pro"}
    screened = """SELECT count(*) AS n FROM replay_facts p JOIN run_facts USING (run) JOIN case_facts USING (case_name)
                  WHERE p.round = 1 AND latency_ms > 0 AND NOT erred AND rank IS NOT NULL"""
    assert json.loads(project.tracepin("sql", screened, "--format", "jsonl").output) == {"n": 10}
    for statement in (
        "DELETE FROM traces",
        "SELECT 1; DELETE FROM traces",
        "COMMIT; DELETE FROM traces",
        "WITH gone AS (DELETE FROM traces RETURNING id) SELECT * FROM gone",
        "ATTACH 'other.db' AS other",
    ):
        assert "the SQL failed" in project.tracepin("sql", statement, expect=2).output
    assert len(exported_ids(project)) == 20


def test_pin_where_can_join_the_users_own_tables(project):
    with project.database() as database, database.write() as connection:
        connection.exec_driver_sql("CREATE TABLE escalations AS SELECT 'chat-2' AS chat UNION SELECT 'chat-5'")
    project.tracepin("pin", "desk", "--all", "--where", "trace_id IN (SELECT chat FROM escalations)")
    assert set(project.query("SELECT name FROM suite_cases")) == {("chat-2",), ("chat-5",)}


def test_deleting_erases_the_content_from_suites_and_results_too(project):
    def leaky(request, rng):
        return {"role": "assistant", "content": request["messages"][0]["content"][-60:]}

    project.provider.models["leaky"] = Model(leaky)
    project.tracepin("pin", "desk", "--all")
    name = project.tracepin("run", "desk", "--model", "leaky", expect=1).report["candidates"][0]["examples"][0]["case"]
    number = int(name.removeprefix("chat-"))
    traces_of_it, user = (f"T{number}X", f"R{10_000 + number}"), f"user=traveller{number}@example.com"
    project.tracepin("accept", 1, "--reason", "To have a second version.", "--yes")

    assert "1 trace and 1 pinned case" in project.tracepin("traces", "delete", "--meta", user, expect=2).output
    assert all(trace in everything_stored(project) for trace in traces_of_it)
    project.tracepin("traces", "delete", "--meta", user, "--yes")
    assert not any(trace in everything_stored(project) for trace in traces_of_it)
    assert "REGRESSION" in project.tracepin("runs", "show", 1).output
    assert project.tracepin("run", "desk@1", "--model", "twin").report["cases_replayed"] == 19
    project.tracepin("traces", "delete", "--yes", expect=2)


def test_retention_spares_pinned_cases_which_can_still_be_erased(project):
    project.tracepin("pin", "desk", "--all")
    assert "Deleted 15 traces" in project.tracepin("traces", "prune", "--days", 5).output
    assert project.tracepin("run", "desk", "--model", "twin").report["cases_replayed"] == 20
    erased = project.tracepin("traces", "delete", "--contains", "traveller19@example.com", "--yes")
    assert "0 traces and 1 pinned case" in erased.output


def test_the_audit_says_what_is_lacking_and_how_to_record_it(project):
    lacking = [
        each | {"id": f"bare-{each['id']}", "tools": []} for each in rail_desk.conversations(3, topic="timetable")
    ]
    project.tracepin("import", project.write_traces(lacking))
    audit = project.tracepin("traces", "audit").output
    assert "20 of 23 traces can be replayed in full" in audit
    assert "the tool find_trains is called but not defined" in audit
    assert 'Fix: log each request\'s "tools"' in audit
    assert len(exported_ids(project, "--gaps")) == 3
    assert "Left out 3 turns" in project.tracepin("pin", "desk", "--all").output


def test_a_new_prompt_gets_the_same_pseudonyms_as_the_recordings(project):
    project.tracepin("pin", "desk", "--all")
    prompts = []
    project.provider.models["twin"] = Model(
        lambda request, rng: prompts.append(request["messages"][0]) or Desk()(request, rng)
    )
    project.tracepin(
        "run", "desk", "--model", "twin", "--case", "chat-3", "--append-prompt", "Ask traveller3@example.com."
    )
    recorded, appended = (line.split()[-1] for line in prompts[-1]["content"].split("\n\n"))
    assert recorded == appended != "traveller3@example.com."


def chat(name, *texts, **metadata):
    messages = [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]
    return {"id": name, "model": "desk", "messages": messages, "metadata": metadata}


def test_filters_read_what_people_wrote_however_it_is_spelt_and_all_must_hold(project):
    records = [
        chat("a", "Ring (415) 555-0134.", json.dumps({"name": "Zürich"}), user="Some.One@Example.com", tags=["x", "y"]),
        chat("b", "Hello.", "Hello.", tags=["y"]),
    ]
    project.tracepin("import", project.write_traces(records))
    for filters in (
        ("--contains", "415-555-0134"),
        ("--contains", "zürich"),
        ("--meta", "user=some.one@example.com"),
        ("--meta", "tags=x", "--meta", "tags=y"),
    ):
        assert exported_ids(project, *filters) == {"a"}, filters
    assert exported_ids(project, "--contains", "assistant") == set()


def test_a_conversation_is_erased_whole_after_its_trace_has_gone_and_so_is_its_stratum(project):
    record = chat("a", "A private matter.", "I see.", "My handle is zq_77.", "Noted.", plan="Quuxly")
    project.tracepin("import", project.write_traces([record | {"timestamp": "2020-01-01"}]))
    project.tracepin("pin", "desk", "--all", "--by", "plan")
    project.start("run", "desk", "--no-baseline").wait()
    project.tracepin("traces", "prune", "--days", 100)
    assert "2 pinned cases" in project.tracepin("traces", "delete", "--contains", "zq_77", "--yes").output
    assert not any(text in everything_stored(project) for text in ("private matter", "Quuxly"))


def test_a_number_that_a_later_line_of_a_request_log_gives_away_goes_from_the_earlier_too(project):
    call = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"q": "4155550134"}'}}
    said = [
        {"role": "user", "content": "Find my account, 4155550134"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": '{"phone": "415-555-0134"}'},
        {"role": "assistant", "content": "Found."},
    ]
    request = {"model": "desk", "tools": [{"type": "function", "function": {"name": "find"}}]}
    lines = [
        {"request": request | {"messages": said[:n]}, "response": {"choices": [{"message": said[n]}]}} for n in (1, 3)
    ]
    assert "Imported 1 trace" in project.tracepin("import", project.write_traces(lines)).output
    assert "5550134" not in everything_stored(project)
