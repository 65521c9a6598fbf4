import json
import logging
import re

import pytest
from opentelemetry import baggage, context
from opentelemetry.sdk.trace import TracerProvider

from gisila import chain
from gisila.logs import JsonFormatter, TextFormatter
from gisila.store.tasks.results import inspect_task
from testbed.waiting import eventually_sync
from tests.support.workers import WorkerProcess

TASKS = """
import logging, os
from gisila import GisilaQueue

app = GisilaQueue.from_env()

def seen():
    from opentelemetry import baggage, trace
    logging.getLogger("shop").info("looked")
    return [f"{trace.get_current_span().get_span_context().trace_id:032x}", baggage.get_baggage("tenant")]

@app.task("in.loop")
async def in_loop(*_):
    return seen()

@app.task("in.thread")
def in_thread(*_):
    return seen()

@app.task("in.process", process=True)
def in_process(*_):
    return seen()

app.task("fail", lambda: 1 / 0)

@app.on_startup
def set_up_tracing():
    if os.environ.get("SPANS"):
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        out = open(os.environ["SPANS"], "a")
        exporter = export.ConsoleSpanExporter(out=out, formatter=lambda span: span.to_json(None) + "\\n")
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(export.SimpleSpanProcessor(exporter))
"""
tracer = TracerProvider().get_tracer("test")


@pytest.fixture
def start_worker(tmp_path, redis_url, namespace):
    (tmp_path / "tasks.py").write_text(TASKS)
    return lambda **variables: WorkerProcess(tmp_path, "tasks:app", redis_url, namespace, **variables)


def test_the_producers_trace_and_the_tasks_name_reach_every_kind_of_handler_and_its_log(app, start_worker):
    token = context.attach(baggage.set_baggage("tenant", "acme"))
    with tracer.start_as_current_span("checkout") as span:
        results = {name: app.send_sync(name) for name in ("in.loop", "in.thread", "in.process")}
        workflow = chain(app.sig("in.thread"), app.sig("in.loop")).apply_sync()
    context.detach(token)
    trace_id = f"{span.get_span_context().trace_id:032x}"

    with start_worker(GISILA_LOG_FORMAT="json") as worker:
        assert [each.get_sync(60) for each in (*results.values(), workflow)] == [[trace_id, "acme"]] * 4
        assert app.send_sync("in.thread").get_sync(60) == ["0" * 32, None]

    records = [json.loads(line) for line in worker.log.splitlines()]
    logged = {
        (each["task_name"], each["task_id"], each.get("trace_id")) for each in records if each["logger"] == "shop"
    }
    assert logged >= {(name, result.id, trace_id) for name, result in results.items()}


def test_a_worker_that_sets_up_tracing_gives_each_run_a_span(app, start_worker, tmp_path):
    with tracer.start_as_current_span("checkout") as parent:
        traced = app.send_sync("in.loop")
    untraced = app.send_sync("fail")

    with start_worker(SPANS=str(tmp_path / "spans")) as worker:
        eventually_sync(lambda: (traced.state_sync(), untraced.state_sync()) == ("success", "failure"), timeout=60)

    spans = {span["name"]: span for span in map(json.loads, (tmp_path / "spans").read_text().splitlines())}
    assert spans["in.loop"]["parent_id"] == f"0x{parent.get_span_context().span_id:016x}"
    assert spans["in.loop"]["attributes"]["messaging.message.id"] == traced.id
    assert (spans["fail"]["parent_id"], spans["fail"]["status"]["status_code"]) == (None, "ERROR")
    assert re.search(rf"^\d\d:\d\d:\d\d INFO +in.loop\[{traced.id}\]: looked$", worker.log, re.MULTILINE)


def test_headers_are_added_only_inside_a_span_and_the_callers_own_win(app):
    def headers_of(**options):
        return app.store.run_sync(inspect_task(app.send_sync("t", countdown=60, **options).id)).message.headers

    assert headers_of() == {}
    with tracer.start_as_current_span("checkout"):
        assert headers_of(headers={"a": 1}).keys() == {"a", "traceparent"}
        assert headers_of(headers={"traceparent": "mine"}) == {"traceparent": "mine"}


def record(message, **extra):
    return logging.makeLogRecord({"msg": message, "name": "shop", "levelname": "INFO", **extra})


def test_a_text_record_neither_drives_the_terminal_nor_forges_another_nor_shows_a_password():
    text = TextFormatter().format(record("redis://:hunter2@db \x1b[2J\r\n12:00:00 ERROR forged"))
    assert text.endswith("shop: redis://:***@db \\x1b[2J\\r\n    12:00:00 ERROR forged")


def test_a_json_record_is_one_valid_line_whatever_is_attached_to_it():
    circular = []
    circular.append(circular)
    for extra in (float("nan"), circular, object(), {(1, 2): 3}):
        line = JsonFormatter().format(record("a\nb redis://:hunter2@db", extra=extra))
        fields = json.loads(line, parse_constant=pytest.fail)
        assert ("\n" in line, fields["message"], "extra" in fields) == (False, "a\nb redis://:***@db", True)
