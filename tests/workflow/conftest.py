import textwrap
from pathlib import Path

import pytest

from lorenz.model.settings import Overrides
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.load import load_workflow


@pytest.fixture
def load():
    """Loads front matter that starts on line 2. The tracker is `memory` unless the text names one."""

    def load(front="", prompt="Work.", *, overrides=None, using=load_workflow, **environ):
        front = textwrap.dedent(front).strip("\n")
        tracker = "" if "tracker:" in front else "\ntracker: {kind: memory}"
        source = f"---\n{front}{tracker}\n---\n{prompt}\n"
        environ = {"HOME": "/home/me"} | environ
        return using(Path("/project/WORKFLOW.md"), overrides or Overrides(), source=source, environ=environ)

    return load


@pytest.fixture
def refused(load):
    def refused(*arguments, **options):
        with pytest.raises(WorkflowError) as caught:
            load(*arguments, **options)
        return caught.value

    return refused
