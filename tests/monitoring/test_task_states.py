"""What `gisila inspect`, `gisila revoke` and Rose's page say of a task in each state."""

import html
import re

import pytest

from gisila import chain, chord
from testbed.waiting import eventually_sync


def reaching(state, result):
    eventually_sync(lambda: result.state_sync() == state)
    return result.id


def waiting(desk):
    return desk.add.delay_many_sync([(1,), (7,), (1,)], queue="idle")[1].id


def delayed(desk):
    return desk.add.apply_async_sync([7], countdown=3600).id


def held(desk):
    desk.app.pause_sync(task="math.add")
    return reaching("scheduled", desk.add.delay_sync(7))


def running(desk):
    return reaching("started", desk.wait.delay_sync())


def retrying(desk):
    return reaching("retry", desk.app.send_sync("flaky", [7]))


def next_step(desk):
    return chain(desk.wait.sig(), desk.add.sig(7)).apply_sync().id


def blocked(desk):
    return reaching("failure", chain(desk.send.sig("no stamp"), desk.add.sig(7)).apply_sync())


def dead(desk):
    return desk.fail("no stamp")[0]


def finished(desk):
    return desk.wait_for_record(desk.add.delay_sync(7).id).id


def without_result(desk):
    return desk.wait_for_record(desk.app.send_sync("quiet", [7]).id).id


def revoked(desk):
    task = desk.add.apply_async_sync([7], countdown=3600)
    task.revoke_sync()
    return task.id


@pytest.mark.parametrize(
    ("bring_about", "state", "remark", "args", "button", "on_revoke"),
    [
        (waiting, "pending", "", [7], "Revoke", "revoked"),
        (delayed, "scheduled", "", [7], "Revoke", "revoked"),
        (held, "scheduled", "held by its task's pause or rate limit", [7], "Revoke", "revoked"),
        (running, "started", "", [], "Revoke", "revoked"),
        (retrying, "retry", "", [7], "Revoke", "revoked"),
        (next_step, "pending", "waits for an earlier step", [7], "Revoke", "revoked"),
        (blocked, "failure", "not run: an earlier step is a dead letter", [7], None, "dead"),
        (dead, "failure", "dead letter: failed", ["no stamp"], "Retry", "dead"),
        (finished, "success", "", [7], "Retry", "finished"),
        (without_result, "success", "its result is gone or was never kept", [7], "Retry", "finished"),
        (revoked, "revoked", "", None, None, "finished"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_task_is_found_in_every_state(desk, cli, rose, bring_about, state, remark, args, button, on_revoke):
    desk.app.task("quiet", lambda number: number, results=False)
    desk.app.task("flaky", lambda number: 1 / 0, max_retries=1, auto_retry=True, retry_backoff=3600)
    with desk.working():
        task_id = bring_about(desk)
        found, out = cli.json("inspect", task_id), cli("inspect", task_id).out
        page = html.unescape(rose.get(f"task?id={task_id}").text)

        assert (found["state"], found["args"], found["held"]) == (state, args, bring_about is held)
        assert re.search(rf"^State: +{state}" + (rf" \({remark}" if remark else "$"), out, re.MULTILINE), out
        assert (f'data-state="{state}"' in page, remark in page) == (True, True)
        assert re.findall(r'data-action="\w+"[^>]*>(\w+)<', page) == ([button] if button else [])

        assert cli.json("revoke", task_id, "--yes")[on_revoke] == [task_id]
        afterwards = "revoked" if on_revoke == "revoked" else state
        eventually_sync(lambda: cli.json("inspect", task_id)["state"] == afterwards)


def test_an_id_of_which_nothing_is_kept_is_not_called_pending_or_revoked(desk, cli, rose):
    with desk.working():
        task = desk.add.delay_sync(1)
        desk.wait_for_record(task.id)
    task.forget_sync()

    for task_id in (task.id, "never-sent"):
        assert "it has ended and no result is kept, or it was never sent" in cli("inspect", task_id).err
        assert f"Nothing is known of {task_id}" in rose.get(f"task?id={task_id}").text
        assert cli("revoke", task_id, "-y").out.startswith("Revoked 0 tasks. 1 had ended with no result kept, or")
        assert "or it was never sent" in rose.post("revoke", {"id": task_id}).text


def test_a_blocked_step_leads_to_its_dead_letter_whose_replay_resumes_the_workflow(desk, cli, rose):
    with desk.working():
        body = chord([desk.send.sig("no stamp"), desk.add.sig(1)], desk.echo.sig()).apply_sync()
        reaching("failure", body)
        [letter] = desk.app.dead_letters_sync()
        assert cli.json("inspect", body.id)["waits_for"] == letter.id
        assert f"task?id={letter.id}" in rose.get(f"task?id={body.id}").text
        assert "replay the dead letter" in rose.post("retry", {"id": body.id}).text
        assert "discard the letter" in rose.post("revoke", {"id": body.id}).text

        desk.is_mended = True
        assert "dead letter: failed" in rose.get(f"task?id={letter.id[:8]}").text
        assert rose.post("retry", {"id": letter.id}).ok
        assert body.get_sync(10) == [[["sent", 1]], {}]


def test_a_step_is_not_said_to_wait_for_a_member_that_has_since_succeeded(desk, cli):
    with desk.working():
        body = chord([desk.send.sig("one"), desk.send.sig("two")], desk.echo.sig()).apply_sync()
        eventually_sync(lambda: len(desk.app.dead_letters_sync()) == 2)
        named = cli.json("inspect", body.id)["waits_for"]
        desk.is_mended = True
        cli("dead", "replay", named)
        reaching("success", desk.app.result(named))

    found = cli.json("inspect", body.id)
    assert (found["state"], found["waits_for"], found["error"]["type"]) == ("failure", None, "GroupFailed")


def test_a_revoked_task_leaves_the_counts_at_once_with_no_worker(desk, cli):
    task_id = waiting(desk)
    assert cli("revoke", task_id, "-y").out == "Revoked 1 task.\n"
    assert [queue["ready"] for queue in cli.json("status")["queues"]] == [2]
