"""Serving one request about the forge. Any failure becomes the answer's `error`."""

from msgspec.structs import replace

from lorenz.delivery.errors import GIT_ERRORS, printable
from lorenz.delivery.pulls import merging, proposing, replying, watching
from lorenz.delivery.pulls.connection import Connection
from lorenz.delivery.pulls.logs import Logs
from lorenz.forges.checked import CheckedForge
from lorenz.git.source import mirror_path
from lorenz.model.forge_requests import (
    CatchUp,
    FinishPull,
    ForgeAnswer,
    ForgeRequest,
    MergePull,
    PostReply,
    ProposePull,
    WatchPulls,
)
from lorenz.model.plugin_bugs import describe_bug
from lorenz.model.settings import ForgeSettings
from lorenz.sdk import Forge, ForgeError
from lorenz.workflow.redaction import Redactor


class ForgeService:
    """Serves the requests. It keeps its Forge while the settings are the same, as that caches tokens and polls."""

    def __init__(self) -> None:
        self._forge: Forge | None = None
        self._logs = Logs()

    def serve(self, request: ForgeRequest) -> ForgeAnswer:
        project, redactor = request.project, Redactor(request.project.secrets)
        try:
            connection = Connection(project, self._connect(project.settings), self._logs)
            redactor = connection.redactor
            answer = _do(connection, request)
        except (ForgeError, *GIT_ERRORS) as error:
            answer = ForgeAnswer(request.id, printable(redactor.text(str(error))))
        except Exception as error:  # A plugin's own bug.
            cause = f"the forge {project.settings.provider} failed: {describe_bug(error)}"
            answer = ForgeAnswer(request.id, printable(redactor.text(cause)))
        return replace(answer, has_mirror=mirror_path(project.state_folder).exists())

    def _connect(self, settings: ForgeSettings) -> Forge:
        if self._forge is None or self._forge.settings != settings:
            self._forge, self._logs = CheckedForge(settings), Logs()
        return self._forge


def _do(connection: Connection, request: ForgeRequest) -> ForgeAnswer:
    match request:
        case WatchPulls():
            return watching.watch(connection, request)
        case ProposePull():
            return proposing.propose(connection, request)
        case PostReply():
            return replying.post(connection, request)
        case CatchUp():
            return merging.catch_up(connection, request)
        case MergePull():
            return merging.merge(connection, request)
        case FinishPull():
            return merging.finish(connection, request)
