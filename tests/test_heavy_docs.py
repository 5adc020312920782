"""The examples that need torch, Ray, C++ or Godot run too."""

import pytest

from tests.support.pages import PAGES, is_heavy, run_page, script_of

pytestmark = pytest.mark.heavy


@pytest.mark.timeout(600)
@pytest.mark.parametrize("page", [p for p in PAGES if script_of(p) and is_heavy(p)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    run_page(page, tmp_path)
