import json
import subprocess

import pytest
import yaml

from gisila.cli import run
from testbed.command import gisila
from testbed.manifests import manifest
from testbed.tools import ROOT, tool

SCHEDULE = """\
apiVersion: gisila.dev/v1alpha1
kind: BeatSchedule
metadata:
  name: report
spec:
  queueRef: {name: shop}
  task: reports.daily
"""


@pytest.fixture
def validate(tmp_path, monkeypatch, capsys):
    """Writes the files, validates their folder, and returns the exit status, the output and the findings."""
    monkeypatch.chdir(tmp_path)

    def validate(files, *arguments):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content if isinstance(content, str) else yaml.safe_dump_all(content), "utf-8")
        status = run(["validate", ".", *arguments])
        output = capsys.readouterr()
        return status, output.out, output.err.splitlines()

    return validate


def test_the_example_is_valid_and_its_schedules_are_shown_across_a_clock_change():
    done = gisila("validate", ROOT / "examples/shop", "--strict", "--after", "2027-03-27T12:00", GISILA_RUNS="2")
    assert (done.returncode, done.stderr) == (0, "")
    assert "nightly-report runs reports.nightly\n  At 02:30 every day (Europe/Berlin)\n" in done.stdout
    assert "    Sun 2027-03-28 03:00:00 CEST\n    Mon 2027-03-29 02:30:00 CEST\n\n" in done.stdout
    assert "    Sat 2027-03-27 12:00:00 UTC\n    Sat 2027-03-27 12:00:05 UTC\n\n" in done.stdout
    assert done.stdout.endswith("5 resources, 0 errors, 0 warnings\n")


@pytest.mark.parametrize(
    ("lines", "finding"),
    [
        ("", "5: error: BeatSchedule/report: spec: set exactly one of every, dailyAt and cron"),
        (
            "  every: 5",
            "8: error: BeatSchedule/report: spec.every: must be a duration like 500ms, 90s, 1h30m or 7d, not 5",
        ),
        (
            "  every: 5s\n  timezone: UTC",
            "9: error: BeatSchedule/report: spec.timezone: unknown field: did you mean timeZone?",
        ),
        ("  cron: 0 24 * * *", "8: error: BeatSchedule/report: spec.cron: "),
        (
            "  dailyAt: 2:30\n  timeZone: Europe/Berln",
            "9: error: BeatSchedule/report: spec.timeZone: unknown time zone",
        ),
        ("  cron: */5 * * * *", "8: error: not valid YAML: "),
        ("  cron: @daily", "8: error: not valid YAML: "),
    ],
)
def test_an_error_names_file_line_resource_and_field(validate, lines, finding):
    status, _, findings = validate({"a.yaml": SCHEDULE + lines})
    assert (status, len(findings)) == (1, 1)
    assert findings[0].startswith(f"a.yaml:{finding}")


@pytest.mark.parametrize("value", ["*/5 * * * *", "* * * * *", "@daily"])
def test_a_cron_expression_that_yaml_cannot_read_gets_the_fix(validate, value):
    assert validate({"a.yaml": f"{SCHEDULE}  cron: {value}"})[2][0].endswith("put it in quotes")


def test_every_error_is_reported_and_valid_schedules_are_still_shown(validate):
    pool = manifest("WorkerPool", image=..., concurrency=0, env=[{"name": "PORT", "value": 80}])
    status, output, findings = validate({"a.yaml": [pool, manifest("BeatSchedule", "fine")]})
    assert status == 1
    assert sorted(finding.split("WorkerPool/shop: ")[1] for finding in findings) == [
        "spec.concurrency: must be from 1 to 10,000",
        "spec.env[0].value: must be text, not 80: put it in quotes",
        "spec.image: is required",
    ]
    assert "fine runs health.ping" in output


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (SCHEDULE + '  cron: "* */2 * * *"', "spec.cron: "),
        (SCHEDULE + "  every: 1d\n  timeZone: Europe/Berlin", "spec.timeZone: has no effect"),
        (SCHEDULE + "  every: 1d\n  kwargs: {country: NO}", "spec.kwargs.country: NO is read as false"),
        (SCHEDULE + "  every: 1d\n  kwargs: {n: 3}", "spec.kwargs: n is read as false"),
        (SCHEDULE + "  every: 1d\n  args: [01234]", "spec.args[0]: 01234 is read as 668"),
        (SCHEDULE + "  every: 1d\n  args: [{a: null}]", "spec.args[0].a: kubectl drops"),
        (SCHEDULE + "  every: 1d\n  every: 2d", "spec.every: is written twice"),
        (SCHEDULE + "  every: 1d\n  cron:", "spec.cron: has no value"),
        ([manifest("BeatSchedule")] * 2, "replaces the one at a.yaml:4"),
        ([manifest("GisilaQueue", "store"), manifest("WorkerPool")], "define no GisilaQueue named shop"),
        ([manifest("WorkerPool"), manifest("BeatSchedule", queue="mail")], "takes work from mail"),
        ([manifest("WorkerPool", replicas=3, autoscale={"maxReplicas": 5})], "unused while autoscale"),
    ],
)
def test_a_likely_mistake_warns_and_fails_only_when_strict(validate, content, words):
    status, _, (finding,) = validate({"a.yaml": content})
    assert status == 0
    assert ": warning: " in finding
    assert words in finding
    assert validate({}, "--strict")[0] == 1


def test_what_is_not_ours_is_passed_over(validate):
    valid = SCHEDULE + "  every: 1d\n  suspend: yes"
    files = {
        "prod/a.yml": f"{valid}\n---\napiVersion: v1\nkind: ConfigMap\n---\n- a list",
        "staging/a.yml": valid,
        "other-project.yaml": [{"apiVersion": "workers.example.com/v1", "kind": "WorkerPool"}],
        "broken.yaml": "{{ not ours",
        "chart/Chart.yaml": "name: chart",
        "chart/templates/a.yaml": SCHEDULE + "  every: {{ .Values.every }}",
        "overlay/kustomization.yaml": "patches:\n- path: patch.yaml",
        "overlay/patch.yaml": SCHEDULE,
        ".git/a.yaml": SCHEDULE,
    }
    status, output, findings = validate(files)
    assert (status, findings) == (0, [])
    assert output.endswith("2 resources, 0 errors, 0 warnings\n")


@pytest.mark.parametrize(
    "change",
    [{"apiVersion": "gisila.dev/v1"}, {"apiVersion": "gisila.io/v1alpha1"}, {"apiVersion": None}, {"kind": "Beat"}],
)
def test_a_mistyped_version_or_kind_is_not_taken_for_someone_elses(validate, change):
    status, _, (finding,) = validate({"a.yaml": [manifest("BeatSchedule") | change]})
    assert status == 1
    assert f": {next(iter(change))}: must be" in finding


def test_no_password_or_escape_code_reaches_the_output(validate):
    queues = [manifest("GisilaQueue", redis={"url": url}) for url in ("redis://:hunter2@cache", "hunter2@cache")]
    files = {"a.yaml": [*queues, manifest("BeatSchedule", "\x1b[2Jwipe\nforged")]}
    for flags in ([], ["--json"]):
        status, output, findings = validate(files, *flags)
        assert status == 1
        assert "hunter2" not in output + "".join(findings)
        assert "\x1b" not in output + "".join(findings)
    assert len(validate({})[2]) == 3


def test_json_output(validate):
    schedules = [
        manifest("BeatSchedule", every="1h", startAt="2030-01-01T00:30:00Z"),
        manifest("BeatSchedule", "b", task=...),
    ]
    status, output, _ = validate({"a.yaml": schedules}, "--json", "--runs=1", "--after=2030-06-01")
    report = json.loads(output)
    assert (status, report["resources"], report["schedules"][0]["runs"]) == (1, 2, ["2030-06-01T00:30:00+00:00"])
    assert [(each["verdict"], each["resource"], each["field"]) for each in report["findings"]] == [
        ("refused", "BeatSchedule/b", "spec.task")
    ]


def test_kustomize_output_is_read_from_standard_input(tmp_path):
    (tmp_path / "a.yaml").write_text(SCHEDULE + "  dailyAt: 14:30\n")
    (tmp_path / "kustomization.yaml").write_text("resources: [a.yaml]\nnamePrefix: prod-\n")
    built = subprocess.run([tool("kubectl"), "kustomize", tmp_path], capture_output=True, text=True, check=True)
    done = gisila("validate", stdin=built.stdout)
    assert done.returncode == 0
    assert "prod-report runs reports.daily\n  At 14:30 every day" in done.stdout


@pytest.mark.parametrize(
    ("path", "words"), [("-", "<stdin>: error: is empty"), ("absent", "absent: error: No such file")]
)
def test_missing_input_fails(path, words):
    done = gisila("validate", path)
    assert done.returncode == 1
    assert done.stderr.startswith(words)


def test_a_file_that_cannot_be_opened_hides_no_other(validate, tmp_path):
    (tmp_path / "a.yaml").symlink_to("nowhere")
    status, _, findings = validate({"b.yaml": SCHEDULE + "  every: soon"})
    assert (status, [finding.partition(":")[0] for finding in findings]) == (1, ["a.yaml", "b.yaml"])


@pytest.mark.parametrize(
    ("lines", "finding"),
    [
        ("  schedule: '@daily'", "spec.schedule: unknown field: did you mean cron?"),
        ("  cron: '@daily'\n  timeZone: Etc/GMT+2", "spec.timeZone: is UTC-2: these names have their sign reversed"),
    ],
)
def test_habits_from_elsewhere_get_advice(validate, lines, finding):
    assert validate({"a.yaml": SCHEDULE + lines})[2][0].endswith(finding)
