"""`python -m docgen` rewrites the page. With `--check`, it fails if the page is stale."""

import argparse
import sys

from docgen.api import load_api, undocumented
from docgen.page import PAGE, ROOT, render


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m docgen", description="Write the Python API reference.")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the page is stale")
    is_check = parser.parse_args(arguments).check

    sections = load_api(ROOT)
    if names := undocumented(sections):
        sys.exit(f"Give each of these a docstring, or list it in INTERNAL in docgen/api.py: {', '.join(names)}")
    text = render(sections)
    if not is_check:
        PAGE.write_text(text, encoding="utf-8")
    elif not PAGE.exists() or PAGE.read_text(encoding="utf-8") != text:
        sys.exit(f"{PAGE} is stale: run `make generate`")


if __name__ == "__main__":
    main()
