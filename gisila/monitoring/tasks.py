"""Looks up one task by its id, previews messages, and checks a task's name and arguments before it is sent."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from gisila.errors import ArgumentError
from gisila.monitoring.formatting import shortened, suggestion
from gisila.protocol.ids import check_task_id, short_id
from gisila.protocol.message import UNREADABLE, DeadLetter, Failure, Message, State, decode_message, encode
from gisila.store import Op
from gisila.store.history import runs
from gisila.store.tasks import dead, results
from gisila.store.workers import catalog, leases
from gisila.store.workers.catalog import LOCAL
from gisila.store.workers.progress import read_progress
from gisila.tasks.context import Progress

_START_OF_ID = re.compile(r"[0-9a-f]{8,31}")
# Not "failed": that leaves a dead letter, so without one the task may have been replayed since.
_STATE_AFTER = {"succeeded": State.SUCCESS, "revoked": State.REVOKED}
_LONGEST_ARGUMENTS = 200
_HEAD = re.compile(r'\{"id":"([^"]+)","task":"([^"]*)",?(?:.*?"args":\[)?')


class TaskDetails(Struct):
    id: str
    state: State | None  # None: it has ended and nothing of it is kept, or it was never sent
    task: str = ""
    queue: str = ""
    worker: str = ""
    message: Message | None = None
    unread_message: str = ""  # where `message` is missing: its start, or the bytes of a malformed one
    result: str | None = None  # JSON
    error: Failure | None = None  # of the last attempt
    progress: Progress | None = None
    last_run: runs.RecentRun | None = None
    dead_reason: str = ""
    is_held: bool = False
    is_blocked: bool = False  # an earlier step of its workflow is a dead letter
    waits_for: str | None = None  # the step before it, or that dead letter

    @property
    def has_ended(self) -> bool:
        return self.state in (State.SUCCESS, State.FAILURE, State.REVOKED)

    @property
    def remark(self) -> str:
        """What the state alone does not tell."""
        if self.dead_reason:
            return f"dead letter: {self.dead_reason}"
        if self.is_blocked:
            return "not run: an earlier step is a dead letter, and its replay resumes the workflow"
        if self.is_held:
            return "held by its task's pause or rate limit, or by a full Redis"
        if self.state is State.PENDING and self.message and self.message.after:
            return "waits for " + ("an earlier step" if self.waits_for else "the members of its group")
        return "its result is gone or was never kept" if self.state is State.SUCCESS and self.result is None else ""


class PublishedTask(NamedTuple):
    queue: str
    pools: list[str]


def complete_ids(texts: Sequence[str]) -> Op[list[str]]:
    """Completes the short ids that `gisila dev` and Rose show. A whole id, or any other text, stays as it is."""
    starts = set()
    for text in filter(_START_OF_ID.fullmatch, texts):
        record = yield from results.inspect_task(text, with_payload=False)
        if not (record.message or record.result or (yield from runs.read_run(text))):
            starts.add(text)
    known = (yield from _ids_at_hand()) if starts else set()
    return [_complete(text, known) if text in starts else text for text in texts]


def _ids_at_hand() -> Op[set[str]]:
    ids = {task.id for worker in (yield from leases.list_workers()) for task in worker.activity.running}
    ids |= {run.id for run in (yield from runs.newest_runs(runs.MOST_RUNS))}
    ids.update((yield from dead.read_index()).ids)
    return {each for each in ids if short_id(each) != each}  # a caller's `12345678` is not short for `123456789`


def _complete(start: str, known: set[str]) -> str:
    matches = [each for each in known if each.startswith(start)]
    if len(matches) > 1:
        raise ArgumentError(f"{len(matches)} tasks have an id that starts with {start}: give more of it")
    if not matches:
        raise ArgumentError(
            f"no task is known as {start}, and no recent run or dead letter has an id that starts so: "
            "if it is the start of an id, give all of it"
        )
    return matches[0]


def read_details(task_id: str) -> Op[TaskDetails]:
    record = yield from results.inspect_task(check_task_id(task_id))
    details = TaskDetails(record.id, record.state if record.message or record.result else None)
    if run := (yield from runs.read_run(record.id)):
        _add_run(details, run)
    if record.message:
        details.message, details.queue, details.worker = record.message, record.queue or "", record.worker or ""
        details.is_held, details.is_blocked = (
            record.is_held,
            record.state is State.FAILURE and not record.is_dead_letter,
        )
        details.waits_for = yield from _awaited_step(details, record.message)
    if record.worker:
        details.progress = yield from read_progress(record.id)
    if record.is_dead_letter and (letters := (yield from dead.read_letters([record.id]))):
        _add_letter(details, letters[0])
        details.worker = run.worker if run else ""
    if result := record.result:
        details.task, details.error = result.task or details.task, result.error
        details.result = None if result.error else bytes(result.value).decode()
    if run and not details.state:
        details.state = _STATE_AFTER.get(run.outcome)
    if details.message:
        details.task = details.message.task
    if details.worker:
        details.worker = yield from _name_of_worker(details.worker)
    return details


def why_not_revoked(task_id: str) -> Op[Literal["finished", "dead", "unknown"]]:
    """`dead` is a dead letter or a step that one blocks, which a replay would still run."""
    details = yield from read_details(task_id)
    return "dead" if details.dead_reason or details.is_blocked else "finished" if details.state else "unknown"


def _awaited_step(details: TaskDetails, message: Message) -> Op[str | None]:
    """A group waits for all its members, and its record names only one, which may since have succeeded."""
    if details.is_blocked and message.after:
        is_dead = (yield from results.inspect_task(message.after, with_payload=False)).is_dead_letter
        return message.after if is_dead else None
    return message.after if details.state is State.PENDING and message.size is None else None


def _add_run(details: TaskDetails, run: runs.RecentRun) -> None:
    details.last_run, details.task, details.queue, details.worker = run, run.task, run.queue, run.worker
    details.message = read_message(run.message) if run.is_whole else None
    details.unread_message, details.error = run.message + "…", run.error


def _add_letter(details: TaskDetails, letter: DeadLetter) -> None:
    details.state, details.dead_reason, details.error = State.FAILURE, letter.reason, letter.error
    details.task, details.queue = letter.task, letter.queue
    details.message = None if letter.reason == "malformed" else read_message(letter.message)
    details.unread_message = letter.message.decode(errors="backslashreplace")


def _name_of_worker(worker_id: str) -> Op[str]:
    names = {worker.id: worker_name(worker.identity) for worker in (yield from leases.list_workers())}
    return names.get(worker_id, f"{worker_id[:8]} (gone)")


def worker_name(identity: leases.Identity) -> str:
    return identity.pod or f"{identity.host}:{identity.pid}"


def known_tasks() -> Op[dict[str, PublishedTask]]:
    """What workers have published, by name."""
    tasks: dict[str, PublishedTask] = {}
    for pool, known in sorted((yield from catalog.read_catalogs()).items()):
        for name, task in known.items():
            pools = tasks.setdefault(name, PublishedTask(task.queue, [])).pools
            pools += [] if pool.startswith(LOCAL) else [pool]
    return dict(sorted(tasks.items()))


def doubt_about_task(name: str) -> Op[str | None]:
    """Says why that name is probably a mistake. Returns None if it is known, or if no worker has published tasks."""
    known = yield from known_tasks()
    return f"no worker knows a task named {name!r}{suggestion(name, known)}" if known and name not in known else None


def parse_arguments(args: str, kwargs: str) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """From JSON, where an empty text means none."""
    positional = _parse(args.strip() or "[]", list, "args is a JSON list, like [2, 3]")
    return positional, _parse(kwargs.strip() or "{}", dict, 'kwargs is a JSON object, like {"unit": "kg"}')


def _parse(text: str, kind: type, rule: str) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except (*UNREADABLE, UnicodeEncodeError) as error:
        raise ArgumentError(f"{rule}: {error}") from None


class MessagePreview(NamedTuple):
    id: str  # empty if it is malformed
    task: str
    arguments: str
    retries: int = 0
    note: str = ""


def read_message(text: str | bytes) -> Message | None:
    try:
        return decode_message(text)
    except UNREADABLE:
        return None


def preview(text: str, is_whole: bool) -> MessagePreview:
    """Sums up a message in one line, even if its text is cut short or is not a message at all."""
    if message := read_message(text) if is_whole else None:
        arguments = shortened(describe_arguments(message), _LONGEST_ARGUMENTS)
        return MessagePreview(message.id, message.task, arguments, message.retries, message.note)
    if head := _HEAD.match(text):
        return MessagePreview(head[1], head[2], shortened(text[head.end() :], _LONGEST_ARGUMENTS))
    return MessagePreview("", "", shortened(text, _LONGEST_ARGUMENTS))


def describe_arguments(message: Message) -> str:
    """Like `2, "a", unit="kg"`."""
    keywords = (f"{name}={encode(value).decode()}" for name, value in message.kwargs.items())
    return ", ".join([*(encode(value).decode() for value in message.args), *keywords])
