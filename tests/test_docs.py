"""The manual's examples run. `make docs` checks its links."""

import re

import pytest

from tests.support.pages import PAGES, ROOT, is_heavy, run_page, script_of

LIGHT_PAGES = [page for page in PAGES if script_of(page) and not is_heavy(page)]


@pytest.mark.parametrize("page", LIGHT_PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_examples_run(page, tmp_path):
    run_page(page, tmp_path)


def test_each_message_on_the_troubleshooting_page_is_in_the_source():
    files = [*ROOT.glob("bridge/**/*.py"), *ROOT.glob("clients/godot/addons/**/*.gd")]
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    page = (ROOT / "docs" / "troubleshooting.md").read_text(encoding="utf-8")
    cells = re.findall(r"^\| (`.*?`) \|", page, re.MULTILINE)
    parts = [part.strip() for message in re.findall("`(.*?)`", "".join(cells)) for part in message.split("…")]
    assert parts
    assert [part for part in parts if part not in source] == []
