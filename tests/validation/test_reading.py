"""Reading YAML and JSON, with the real kubectl as the judge."""

import json
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gisila.validation.document import Unreadable
from gisila.validation.reading import decode, read_documents
from testbed.tools import tool

HEAD = "apiVersion: v1\nkind: Thing\nmetadata: {name: a}\n"
JSON = '{"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": %s}'
SCALARS = """
    14:30 2:30 1:2:3 2030-01-31 2030-01-31T09:00:00Z y N yes NO On off tRue ~ Null nULL = << 0 -0 -0.0 +1 017 089 0o17
    0x1F 0X1f -0b11 0x_1 1_000 1__0 _1 1_0.5 ._5 .5_0 1e3 1E-3 1.50 2.0 .5 +.5 5. 1e400 0x1p3 1e21 1.2.3
    9223372036854775807 9223372036854775808 99999999999999999999999
"""
SPECS = [
    "".join(f"\n  - {scalar}" for scalar in SCALARS.split()),
    "{y: 1, off: 2, 3: a, 1.5: b, 0x10: c, 2030-01-31: d, '<<': e}",
    "{a: 1, a: 2}",
    "{a: 1, <<: {a: 2, b: 2}, b: 3}",
    "{<<: [{a: 1}, {a: 2, b: 2}]}",
    "[&a 1, &a [2], *a]",
    '[!!str 5, !!int "5", !!float 5, !mine 5, ! 5, !!binary aGk=, !!null "", !!bool "yes", !!timestamp 2030-01-31]',
    '[\'yes\', "017", "a\\tb\\u00e9\\\\/", 🦀]',
    "|\n  kept\n  ---\n  lines",
    ">-\n  folded\n  lines",
    "0 3 ? * *",
    *("{cron: 0 3 ? * *}", "*/5 * * * *", "@daily", ".inf", "{~: 1}", "{[a]: 1}", "{<<: 1}", "!!int x", '"\\/"'),
    *("&a [*a]", "\n\ta: 1", "{{ .Values.spec }}", '"\x07"'),
]
ONE, TWO = f"{HEAD}spec: é\n", f"{HEAD}spec: |\n  two\n"
FILES = [
    *(f"{HEAD}spec: {spec}".encode() for spec in SPECS),
    *(f"{ONE}---\n{TWO}".encode(encoding) for encoding in ("utf-8-sig", "utf-16", "latin-1")),
    f"{ONE}---\n{TWO}".replace("\n", "\r\n").encode(),
    f"---\n---\n# comment\n--- # comment\n{ONE}...\n---\n\n---\n{TWO}---".encode(),
    f"{ONE}--- {{a: 1}}\n".encode(),
    f"%YAML 1.1\n---\n{ONE}".encode(),
    f"{HEAD}spec: &a 1\n---\n{HEAD}spec: *a".encode(),
    (JSON % '[1.0, 1e3, 1.5, "\\ud83e\\udd80", "\\/", "yes"]').encode(),
    (JSON % "1" + "\n" + JSON % "2").encode(),
    (JSON % "1" + "\n---\n" + JSON % "2").encode(),
    f'{{"apiVersion": "v1", "kind": "List", "items": [{JSON % 1}, {JSON % 2}]}}'.encode(),
    b"apiVersion: v1\nkind: ThingList\nitems:\n- {metadata: {name: a}, spec: 1}",
    b"apiVersion: v1\nkind: List\nitems: []",
]


def kubectl_reads(content):
    command = [tool("kubectl"), "label", "--local", "-f", "-", "a=b", "-o", 'jsonpath={@}{"\\n"}']
    done = subprocess.run(command, input=content, capture_output=True, env=os.environ | {"KUBECONFIG": os.devnull})
    if done.returncode:
        return "refused"
    return [(body["kind"], body["spec"]) for body in map(json.loads, done.stdout.splitlines())]


def we_read(content):
    documents = list(read_documents(decode(content)))
    if any(isinstance(document, Unreadable) for document in documents):
        return "refused"
    return [(document.body["kind"], document.body["spec"]) for document in documents]


def typed(value):
    """To Python, 1 equals 1.0 and True."""
    return json.dumps(value, sort_keys=True)


@pytest.mark.parametrize("content", FILES, ids=lambda content: repr(content[-40:]))
def test_we_read_what_kubectl_reads(content):
    assert typed(we_read(content)) == typed(kubectl_reads(content))


@settings(max_examples=8)
@given(st.lists(st.from_regex(r"[-+]?[0-9.][0-9_.:eExob+-]{0,6}[0-9]", fullmatch=True), min_size=100, max_size=100))
def test_anything_like_a_number_is_read_as_kubectl_reads_it(scalars):
    content = (f"{HEAD}spec:" + "".join(f"\n- {scalar}" for scalar in scalars)).encode()
    assert typed(we_read(content)) == typed(kubectl_reads(content))


def test_times_and_dates_stay_text():
    assert we_read(f"{HEAD}spec: [14:30, 2:30, 2030-01-31]".encode()) == [("Thing", ["14:30", "2:30", "2030-01-31"])]


def test_a_broken_document_names_its_line_and_hides_no_other():
    first, broken, last = read_documents("a: 1\n---\nb: 1\n  c: 2\n---\n# note\nd:\n  e: 1\n")
    assert (first.body, broken.line, last.line_of(("d", "e")), last.line_of(("d", "absent"))) == ({"a": 1}, 4, 8, 7)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12)),
            "aliases stand for",
        ),
        ("a: " + "[" * 100_000, "nest"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(500)), "nested more than 100 deep"),
        ('{"a": ' + "[" * 500 + "]" * 500 + "}", "nested more than 100 deep"),
    ],
    ids=["wide aliases", "deep", "deep aliases", "deep json"],
)
def test_a_document_past_the_limits_is_refused(text, words):
    (refusal,) = read_documents(text)
    assert words in refusal.problem


@given(st.text("ab:-[]{}&*!<|>'\"#,?\n 1.\\%", max_size=30) | st.binary(max_size=20).map(decode))
def test_any_text_is_read_or_refused(text):
    for document in read_documents(text):
        assert document.problem if isinstance(document, Unreadable) else json.dumps(document.body, allow_nan=False)


@pytest.mark.parametrize("text", [f"{ONE}---\n{TWO}".replace("\n", "\r"), f"{ONE}...\n{TWO}"], ids=["CR", "no ---"])
def test_a_document_that_kubectl_would_silently_drop_is_an_error(text):
    assert len(kubectl_reads(text.encode())) == 1
    assert we_read(text.encode()) == "refused"


@pytest.mark.parametrize(("text", "hint"), [("a:\n\tb: 1", "not tabs"), ("a:\xa0b\nc: d", "no-break space")])
def test_an_invisible_cause_is_named(text, hint):
    (refusal,) = read_documents(text)
    assert hint in refusal.problem
