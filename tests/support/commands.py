import os
import sys
from contextlib import chdir
from subprocess import CompletedProcess
from unittest.mock import patch

import pytest

from lorenz.cli.main import main


@pytest.fixture
def quick_rig(make_rig, capfd):
    """As `make_rig`, but `run` calls a command in this process, which saves its imports. Not for the daemon itself."""

    def make(*settings):
        rig = make_rig(*settings)

        def run(*arguments):
            capfd.readouterr()
            with (
                chdir(rig.root),
                patch.dict(os.environ, rig.env, clear=True),
                patch.object(sys, "argv", ["lorenz", *arguments]),
                pytest.raises(SystemExit) as ending,
            ):
                main()
            status, (stdout, stderr) = ending.value.code, capfd.readouterr()
            if isinstance(status, str):  # As Python does at its exit.
                status, stderr = 1, f"{stderr}{status}\n"
            return CompletedProcess(arguments, status, stdout, stderr)

        rig.run = run
        return rig

    return make
