"""Two classic mistakes, made on purpose, to show that the judge notices them."""

from gisila.protocol import transitions
from gisila.worker.completer import Recorder
from gisila.worker.executors.executor import Slots


def break_ack():
    start, ran, refused = Slots.start, Recorder.ran, []

    def ack_slow_tasks_before_they_run(slots, run):
        start(slots, run)
        if len(run.message.args) > 1:
            slots._recorder.acks.add(transitions.succeeded(run.claimed, b"null", 0))

    def fail_to_ack_the_first_quick_task(recorder, run, verdict):
        if not refused and len(run.message.args) == 1:
            refused.append(run)
            recorder.acks.add(transitions.returned(run.claimed))
        else:
            ran(recorder, run, verdict)

    Slots.start, Recorder.ran = ack_slow_tasks_before_they_run, fail_to_ack_the_first_quick_task
