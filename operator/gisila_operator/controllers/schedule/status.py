"""What a BeatSchedule's status and Events say, given its state in Redis. No I/O."""

from datetime import datetime

from msgspec.structs import replace

from gisila.monitoring.routes import RouteProblem, Routes
from gisila.resources import ScheduleResource
from gisila.resources.status import RunStatus, ScheduleStatus
from gisila.store.schedules.state import ScheduleState
from gisila_operator.runtime.conditions import (
    KubernetesEvent,
    Readiness,
    condition,
    fit_to_show,
    is_transition,
    ready,
    waiting,
)

_MISTAKES = ("UnknownTask", "WrongArguments", "QueueNotConsumed")


def judge_schedule(schedule: ScheduleResource, state: ScheduleState, routes: Routes) -> Readiness:
    if state.paused:
        return ready("Paused", "Held by `gisila pause`")
    if schedule.spec.suspend:
        return ready("Suspended", "Held by spec.suspend")
    if state.suspended:
        return ready("Suspended", f"Held by spec.beat.suspend of the GisilaQueue {schedule.spec.queue_ref.name}")
    if problem := routes.problem(schedule.spec):
        # Never `stalled`: the right worker may be on its way, and the runs wait for it.
        return waiting(problem.reason, describe_problem(problem))
    return ready("Scheduled", state.description)


def describe_problem(problem: RouteProblem) -> str:
    match problem.reason:
        case "QueueNotConsumed" if problem.queue:
            return f"No WorkerPool consumes the queue {problem.queue}"
        case "QueueNotConsumed":
            return "No WorkerPool refers to this schedule's GisilaQueue"
        case "NoWorkerYet":
            return f"Waiting for a worker of {problem.pool} to say which tasks it knows"
        case "WrongArguments":
            return f"In {problem.pool}, {problem.misfit}"
        case "UnknownTask":
            workers = f"No worker on the queue {problem.queue}" if problem.queue else "No worker"
            hint = f". Did you mean {problem.nearest_task}?" if problem.nearest_task else ""
            return f"{workers} knows the task {problem.task}{hint}"


def with_state(status: ScheduleStatus, state: ScheduleState) -> ScheduleStatus:
    """What a Redis that came back empty no longer knows stays as it was."""
    outcome = status.last_outcome
    if run := state.last_outcome:
        error = fit_to_show(run.error) if run.error else None
        outcome = RunStatus(id=run.task_id, state=run.state, error=error, finish_time=run.at)
    return replace(
        status,
        schedule=state.description,
        last_schedule_time=state.last_run or status.last_schedule_time,
        next_schedule_time=state.next_run,
        last_outcome=outcome,
        missed=state.missed,
        skipped=state.skipped,
        last_handled_trigger=state.trigger or status.last_handled_trigger,
        paused=state.paused or None,
    )


def is_only_progress(before: ScheduleStatus, after: ScheduleStatus) -> bool:
    """Whether runs alone made the difference. Nobody is waiting for that, so its write may be put off."""
    fields = ("last_schedule_time", "next_schedule_time", "last_outcome", "missed", "skipped")
    return replace(after, **{field: getattr(before, field) for field in fields}) == before


def transition_events(before: ScheduleStatus, readiness: Readiness) -> list[KubernetesEvent]:
    """Only for what concerns this schedule. A queue's outage would otherwise make an Event for each of thousands."""
    if not is_transition(before, readiness):
        return []
    if readiness.is_stalled or readiness.reason in _MISTAKES:
        return [KubernetesEvent("Warning", readiness.reason, readiness.message)]
    was_ready, was_stalled = condition(before, "Ready"), condition(before, "Stalled")
    was_wrong = was_ready and was_stalled and (was_stalled.status == "True" or was_ready.reason in _MISTAKES)
    return [readiness.event()] if was_wrong and readiness.is_ready else []


def run_events(before: ScheduleStatus, state: ScheduleState) -> list[KubernetesEvent]:
    """About the misses and failures since `before` was written, even if a later run has succeeded."""
    events = []
    if (missed := state.missed - (before.missed or 0)) > 0:
        slots = "1 slot was" if missed == 1 else f"{missed} slots were"
        events.append(KubernetesEvent("Warning", "Missed", f"{slots} too late to run, by catchUp or startingDeadline"))
    reported: datetime | None = before.last_outcome.finish_time if before.last_outcome else None
    failures = [run for run in state.history if run.state == "failure" and (reported is None or run.at > reported)]
    if failures:
        latest = max(failures, key=lambda run: run.at)
        events.append(KubernetesEvent("Warning", "RunFailed", f"A run failed: {latest.error}"))
    return events
