import sys
import tomllib
from pathlib import Path

import pytest

from lorenz.pool.drivers import kubernetes
from lorenz.sdk import OptionError


def test_the_advice_installs_the_extras_library_into_lorenzs_own_environment(monkeypatch, tmp_path):
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    (library,) = project["optional-dependencies"]["kubernetes"]
    monkeypatch.setattr(kubernetes, "find_spec", lambda name: None)

    with pytest.raises(OptionError, match=r"^kubernetes_not_installed") as caught:
        kubernetes.Kubernetes().configure({}, tmp_path)

    assert f"`pipx inject {project['name']} '{library}'`" in str(caught.value)
    assert sys.executable in str(caught.value)
