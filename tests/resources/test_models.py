from datetime import UTC, datetime, timedelta

import pytest

from gisila.resources import KINDS, PoolResource, QueueResource, ScheduleResource, SpecError
from gisila.schedules.entry import Recorded
from testbed.manifests import manifest

STORED = {"uid": "u-1", "generation": 3, "resourceVersion": "812", "creationTimestamp": "2030-01-01T12:00:00Z"}


def test_a_redis_namespace_is_named_after_the_resource_unless_it_is_given():
    in_prod = {"namespace": "prod"}
    assert QueueResource.from_object(manifest("GisilaQueue", metadata=in_prod)).redis_namespace == "prod.shop"
    assert QueueResource.from_object(manifest("GisilaQueue", redis={"namespace": "old"})).redis_namespace == "old"


def test_a_field_from_a_newer_crd_is_passed_over():
    assert PoolResource.from_object(manifest("WorkerPool", future=1, concurrency=4)).spec.concurrency == 4


def test_every_option_of_a_schedule_reaches_its_entry():
    spec = {
        "every": ...,
        "dailyAt": "2:30",
        "timeZone": "Europe/Berlin",
        "startAt": "2030-02-01T00:00:00+01:00",
        "args": [1],
        "kwargs": {"a": None},
        "queue": "mail",
        "maxRetries": 0,
        "expires": "1h",
        "catchUp": "All",
        "startingDeadline": "2m",
        "concurrencyPolicy": "Forbid",
        "jitter": "90s",
        "suspend": True,
    }
    entry = ScheduleResource.from_object(manifest("BeatSchedule", "nightly", **spec)).entry()
    assert (entry.name, entry.task_name, entry.queue) == ("nightly", "health.ping", "mail")
    assert (entry.args, entry.kwargs, entry.max_retries) == ([1], {"a": None}, 0)
    assert (entry.catch_up, entry.concurrency_policy, entry.suspend) == ("All", "Forbid", True)
    assert (entry.expires, entry.starting_deadline) == (timedelta(hours=1), timedelta(minutes=2))
    assert entry.jitter == timedelta(seconds=90)
    assert entry.upcoming(datetime(2030, 1, 1, tzinfo=UTC), 1) == [datetime(2030, 2, 1, 1, 30, tzinfo=UTC)]


def test_a_new_schedule_is_mirrored_with_its_identity_and_no_past():
    metadata = STORED | {"annotations": {"gisila.dev/trigger": "now"}}
    mirrored = ScheduleResource.from_object(manifest("BeatSchedule", metadata=metadata)).mirrored()
    assert (mirrored.uid, mirrored.generation, mirrored.version, mirrored.trigger) == ("u-1", 3, 812, "now")
    assert (mirrored.created_at, mirrored.recorded) == (datetime(2030, 1, 1, 12, tzinfo=UTC), None)
    assert (mirrored.entry.expires, mirrored.entry.starting_deadline, mirrored.entry.catch_up) == (None, None, "Latest")


def test_a_schedule_that_has_run_is_mirrored_with_what_its_status_recorded():
    status = {"lastScheduleTime": "2030-01-02T00:00:00Z", "missed": 2, "skipped": 1, "lastHandledTrigger": "old"}
    resource = ScheduleResource.from_object(manifest("BeatSchedule", metadata=STORED) | {"status": status})
    assert resource.mirrored().recorded == Recorded(datetime(2030, 1, 2, tzinfo=UTC), 2, 1, "old")


@pytest.mark.parametrize(
    ("body", "field", "reason", "words"),
    [
        (manifest("BeatSchedule", every=..., cron="*/90 * * * *"), "spec.cron", "InvalidSchedule", "90m"),
        (manifest("BeatSchedule", timeZone="Europe/Berln"), "spec.timeZone", "InvalidTimeZone", "Europe/Berlin"),
        (manifest("BeatSchedule", every="999999999d"), "spec.every", "InvalidSchedule", "100 years"),
        (manifest("BeatSchedule", jitter="999999999d"), "spec.jitter", "InvalidSpec", "100 years"),
        (manifest("WorkerPool", lease="999999999d"), "spec.lease", "InvalidSpec", "100 years"),
        (manifest("GisilaQueue", beat={"lockTtl": "999999999d"}), "spec.beat.lockTtl", "InvalidSpec", "100 years"),
    ],
)
def test_what_the_api_server_cannot_see_is_blamed_on_its_field(body, field, reason, words):
    with pytest.raises(SpecError, match=words) as raised:
        KINDS[body["kind"]].from_object(body).check()
    assert (raised.value.field, raised.value.reason) == (field, reason)
