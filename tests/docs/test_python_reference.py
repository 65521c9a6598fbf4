"""The generator of docs/reference/python.md. `make lint` checks that the page itself is current."""

import ast
import inspect
import re
import shutil

import pytest

import gisila
from docgen import __main__ as command
from docgen.api import INTERNAL, load_api, undocumented
from docgen.page import PAGE, ROOT
from gisila.testing import Harness
from gisila.worker import Worker

CLASSES = {name: getattr(gisila, name) for name in gisila.__all__} | {"Harness": Harness, "Worker": Worker}


def test_every_exported_name_has_a_heading():
    headings = set(re.findall(r"^### (\w+)$", PAGE.read_text(), re.MULTILINE))
    assert headings >= {*gisila.__all__, "Harness", "setup", "delay_on_commit"}


def parameters_as_python_sees_them(function):
    parameters = inspect.signature(function).parameters.values()
    return [(each.name, each.kind, each.default is each.empty) for each in parameters]


def test_each_method_on_the_page_takes_the_parameters_of_the_real_one():
    methods = re.findall(r"^#### `(\w+)\.\w+`\n\n```pyi\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    assert len(methods) == PAGE.read_text().count("\n#### ") > 0
    for owner, code in methods:
        for shown in ast.parse(code).body:
            shown.decorator_list, shown.returns, scope = [], None, {}
            for node in ast.walk(shown.args):
                if isinstance(node, ast.arg):
                    node.annotation = None
            exec(ast.unparse(shown), scope)
            real = inspect.getattr_static(CLASSES[owner], shown.name)
            expected = parameters_as_python_sees_them(getattr(real, "__func__", real))
            assert parameters_as_python_sees_them(scope[shown.name]) == expected, f"{owner}.{shown.name}"


def test_every_member_that_is_left_out_as_internal_exists():
    names = [(owner, name) for owner, members in INTERNAL.items() for name in members.split()]
    assert [(owner, name) for owner, name in names if not hasattr(CLASSES[owner], name)] == []


def test_a_public_name_without_a_docstring_is_reported(tmp_path):
    package = shutil.copytree(ROOT / "gisila", tmp_path / "gisila", ignore=shutil.ignore_patterns("__pycache__"))
    with (package / "testing/__init__.py").open("a") as module:
        module.write("\n\ndef helper() -> None: ...\n")
    assert undocumented(load_api(tmp_path)) == ["gisila.testing.helper"]


def test_the_check_fails_on_a_stale_page_and_leaves_it_alone(tmp_path, monkeypatch):
    page = tmp_path / "python.md"
    page.write_text("old")
    monkeypatch.setattr(command, "PAGE", page)
    with pytest.raises(SystemExit, match="is stale"):
        command.main(["--check"])
    assert page.read_text() == "old"
