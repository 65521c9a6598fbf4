"""Finds the manifest files among the paths that a user names."""

import os
from collections.abc import Iterator
from pathlib import Path

from gisila.validation.document import Document
from gisila.validation.reading import decode, read_documents

STDIN = Path("-")
MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")


def manifest_files(folder: Path) -> Iterator[Path]:
    """The files at any depth, but not those that kubectl is never given: Helm templates and kustomize patches."""
    found = []
    patches: set[str] = set()
    for here, names in walk_project(folder):
        for name in names:
            if name in ("kustomization.yaml", "kustomization.yml"):
                patches.update(_patches(here / name))
            elif name.lower().endswith(MANIFEST_SUFFIXES):
                found.append(here / name)
    return (path for path in found if os.path.abspath(path) not in patches)


def walk_project(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder and the names of its files, without what is hidden or installed."""
    for parent, folders, names in os.walk(folder):
        here = Path(parent)
        templates = "templates" if "Chart.yaml" in names else None
        folders[:] = sorted(name for name in folders if name != templates and not _belongs_to_a_tool(here / name))
        yield here, sorted(name for name in names if not name.startswith("."))


def _belongs_to_a_tool(folder: Path) -> bool:
    return folder.name.startswith(".") or folder.name == "node_modules" or os.path.exists(folder / "pyvenv.cfg")


def _patches(kustomization: Path) -> Iterator[str]:
    for document in read_documents(decode(kustomization.read_bytes())):
        if isinstance(document, Document) and isinstance(document.body, dict):
            for section in ("patches", "patchesStrategicMerge"):
                entries = document.body.get(section)
                for entry in entries if isinstance(entries, list) else []:
                    path = entry.get("path") if isinstance(entry, dict) else entry
                    yield os.path.abspath(kustomization.parent / str(path))
