"""The architecture and design pages name only what exists, and show the layers that the import contracts enforce."""

import configparser
import re

import pytest

from testbed.tools import ROOT

ARCHITECTURE, DESIGN = ROOT / "docs/architecture.md", ROOT / "docs/design.md"
OPERATOR = ROOT / "operator/gisila_operator"


def prose(page):
    """Without the tables, whose paths are relative to the folder in their heading."""
    return " ".join(line.strip() for line in page.read_text().splitlines() if not line.startswith("|"))


def find(path):
    return next((folder / path for folder in (ROOT, OPERATOR) if (folder / path).exists()), None)


@pytest.mark.parametrize("page", [ARCHITECTURE, DESIGN], ids=lambda page: page.name)
def test_every_path_exists(page):
    paths = re.findall(r"`([\w/]+(?:/|\.py|\.lua)|\.\w+)`", prose(page))
    assert paths
    assert [path for path in paths if not find(path)] == []


def test_every_function_is_in_the_file_that_the_page_gives():
    places = re.findall(r"`(\w+)(?:\(\))?`,? in `([\w/]+\.py)`", prose(ARCHITECTURE))
    assert places
    assert [name for name, path in places if f"def {name}(" not in find(path).read_text()] == []


@pytest.mark.parametrize(("contract", "folder"), [("gisila", "gisila/"), ("operator", "operator/gisila_operator/")])
def test_the_layers_are_those_of_the_import_contract(contract, folder):
    contracts = configparser.ConfigParser()
    contracts.read(ROOT / ".importlinter")
    layers = contracts[f"importlinter:contract:{contract}"]["layers"].strip().splitlines()
    table = ARCHITECTURE.read_text().partition(f"| Layer of `{folder}` |")[2].partition("\n\n")[0]
    rows = [re.findall(r"`(.+?)`", row.split("|")[1]) for row in table.splitlines()[2:]]

    assert [{path.rstrip("/").removesuffix(".py") for path in row} for row in rows] == [
        set(re.findall(r"\w+", layer)) for layer in layers
    ]
    assert [path for row in rows for path in row if not (ROOT / folder / path).exists()] == []
