import pytest

from gisila.resources import KINDS
from gisila_operator import generate


def fields(schema, path):
    for name, child in schema.get("items", schema).get("properties", {}).items():
        yield f"{path}.{name}", child
        yield from fields(child, f"{path}.{name}")


@pytest.mark.parametrize("model", KINDS.values())
def test_every_field_has_the_same_description_in_the_crd_and_the_reference(model):
    root = generate.definition(model)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    page = generate.reference_page(model)
    described = {path: each["description"] for part in ("spec", "status") for path, each in fields(root[part], part)}
    assert "status.conditions.reason" in described
    assert [path for path, text in described.items() if not text.endswith(".") or text not in page] == []
    assert f"kind: {model.kind}" in page


def test_the_check_fails_on_a_missing_or_edited_file_and_writes_nothing(tmp_path, capsys):
    root = ["--root", str(tmp_path)]
    assert generate.main([*root, "--check"]) == 1
    assert list(tmp_path.iterdir()) == []
    assert generate.main(root) == 0
    assert generate.main([*root, "--check"]) == 0

    edited = tmp_path / "crds/workerpools.yaml"
    edited.write_text("edited")
    capsys.readouterr()
    assert generate.main([*root, "--check"]) == 1
    assert capsys.readouterr().err == f"{edited} is out of date: run `make generate`\n"
    assert edited.read_text() == "edited"
