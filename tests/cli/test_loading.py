import sys
from fractions import Fraction

import pytest

from gisila.cli.loading import load
from gisila.cli.output import CommandError
from testbed.command import gisila

MODULE = "from fractions import Fraction\nhalf = Fraction(1, 2)\nclass Box: third = Fraction(1, 3)\nword = 'a'\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "bakery").mkdir()
    (tmp_path / "bakery/parts.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("bakery")]:
        del sys.modules[name]


def test_a_module_is_found_in_the_working_directory():
    assert load("bakery.parts:half", Fraction) == Fraction(1, 2)
    assert load("bakery.parts:Box.third", Fraction) == Fraction(1, 3)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("bakery.parts", "is not MODULE:ATTRIBUTE"),
        (".parts:half", "is not MODULE:ATTRIBUTE"),
        ("./bakery/parts.py:half", "names a file.*like bakery.parts:half"),
        ("bakery.prats:half", "no module named 'bakery.prats' in /"),
        ("no_such_package.parts:half", "no module named 'no_such_package'"),
        ("bakery.parts:halve", "parts.py has no 'halve': did you mean bakery.parts:half"),
        ("bakery.parts:word", "is a str, not a Fraction: did you mean bakery.parts:half"),
    ],
)
def test_a_wrong_target_names_the_cause(target, words, capsys):
    with pytest.raises(CommandError, match=words):
        load(target, Fraction)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import not_installed", "ModuleNotFoundError: No module named 'not_installed'"),
        ("raise OSError('cannot reach postgres://me:' + 'hunter2' + '@db')", "OSError"),
        ("def (", "SyntaxError"),
    ],
)
def test_a_fault_inside_the_module_shows_where(project, capsys, source, words):
    (project / "bakery/broken.py").write_text(source)
    with pytest.raises(CommandError, match=f"importing bakery.broken raised {words}"):
        load("bakery.broken:half", Fraction)
    report = capsys.readouterr().err
    assert 'broken.py", line 1' in report
    assert "importlib" not in report
    assert "me:hunter2" not in report


@pytest.fixture
def own_redis(project, redis_url, namespace):
    """An app that names its Redis. Its worker ends as soon as it has started."""
    (project / "own.py").write_text(
        "import os, gisila\n"
        f"app = gisila.GisilaQueue.redis({redis_url!r}, {namespace!r})\n"
        "app.on_startup(lambda: os._exit(0))\n"
        "beat = gisila.Beat(app)\n"
    )


@pytest.mark.usefixtures("own_redis")
@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("worker own:app --namespace other", "--namespace"),
        ("--namespace other worker own:app", "--namespace"),
        ("beat own:beat --redis-url redis://:hunter2@127.0.0.1:1/0", "--redis-url"),
    ],
)
def test_a_flag_that_the_app_would_ignore_is_refused(line, flag):
    done = gisila(*line.split())
    assert done.returncode == 1
    assert f"whatever {flag} says" in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.usefixtures("own_redis")
def test_a_variable_that_the_app_ignores_is_a_warning_and_a_flag_that_agrees_is_none(redis_url):
    done = gisila("worker", "own:app", "--redis-url", redis_url, GISILA_NAMESPACE="other")
    assert done.returncode == 0
    assert done.stderr.count("whatever") == done.stderr.count("whatever GISILA_NAMESPACE says") == 1
