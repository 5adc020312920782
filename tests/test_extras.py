"""A missing extra gives an install line that works."""

import importlib.metadata
import shlex

import pytest

from bridge.extras import MissingExtraError, needs_extra


def advice_for(extra):
    with pytest.raises(MissingExtraError) as caught, needs_extra(extra, "This"):
        importlib.import_module("absent_package")
    return str(caught.value)


def test_the_line_names_the_packages_of_an_extra_and_of_those_that_it_includes():
    arguments = shlex.split(advice_for("sb3").partition("pip install ")[2])
    assert {one.partition(">=")[0] for one in arguments} == {"stable-baselines3", "sb3-contrib", "tensorboard"}


def test_a_clone_that_is_not_installed_is_told_to_install_its_folder(monkeypatch):
    monkeypatch.setattr(importlib.metadata.Distribution, "discover", lambda **_: iter(()))
    assert advice_for("sb3").endswith('in envbridge\'s folder with: pip install ".[sb3]"')
