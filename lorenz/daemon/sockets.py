"""The daemon's listening sockets. The supervisor holds them, so callers wait while Web is replaced."""

import errno
import os
import shutil
import socket
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from actors.jobs import jobs_in
from lorenz.daemon.errors import StartupError
from lorenz.daemon.handover import Descriptors
from lorenz.ledger.files import write_private
from lorenz.model.console import say
from lorenz.model.daemon import Endpoint
from lorenz.model.private_folders import close_home, sockets_folder
from lorenz.model.settings import ServerSettings
from lorenz.model.state_paths import StatePaths

BACKLOG = 1024
MAX_BUS_PATH_BYTES = 88  # With a service's name, a socket's path must stay under 104.
WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Listeners:
    api: tuple[socket.socket, ...]
    mcp: tuple[socket.socket, ...]
    endpoint: Endpoint
    mcp_url: str


def listen(server: ServerSettings, dashboard: bool, paths: StatePaths, has_jobs: bool, held: Descriptors) -> Listeners:
    # Agents that outlived the last daemon still call the addresses that it had.
    previous = _last_addresses(paths) if has_jobs or held.restarted else []
    ports = [server.port] if server.port else [*(port for _, port in previous[:1]), 0]
    main = _first_free(server.host, ports if dashboard else [*ports, 0], held)
    address = (server.host, main.getsockname()[1])
    opened = {address: main}
    for old in previous if has_jobs else ():
        if old not in opened:
            try:
                opened[old] = _tcp(*old, held)
            except OSError as error:
                say(f"warning: {old[0]}:{old[1]}: {error}. The live runs that were given it have lost their tools.")
    if server.mcp_port and server.mcp_port not in (port for _, port in opened):
        remedy = "Change server.mcp_port, or remove it: remote agents don't need it"
        opened["127.0.0.1", server.mcp_port] = _first_free("127.0.0.1", [server.mcp_port], held, remedy)
    with suppress(OSError):  # A full disk must not stop the start. The next one may then pick another port.
        write_private(paths.state / "addresses", "".join(f"{host} {port}\n" for host, port in opened).encode())

    host = WILDCARDS.get(server.host, server.host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{address[1]}/"
    if dashboard:
        return Listeners((main,), tuple(opened.values())[1:], Endpoint("http", url), f"{url}mcp")
    control = _unix(paths.control_socket, held)
    return Listeners((control,), tuple(opened.values()), Endpoint("socket", str(paths.control_socket)), f"{url}mcp")


def try_address(server: ServerSettings, paths: StatePaths) -> None:
    """Raises StartupError unless the running daemon has that port already, or it is free."""
    ours = server.port in (port for _, port in _last_addresses(paths))
    _first_free(server.host, [0 if ours else server.port], Descriptors()).close()


def bus_folder(paths: StatePaths) -> Path:
    """Where the actors' sockets are. It is remembered, since live Sessions go on dialling it."""
    close_home()  # A worker agent registers no project, so this is where its folders are closed.
    link = paths.state / "bus"
    # Logouts and cleaners empty the runtime folders, so those serve only when the home's path is too long.
    at_home = sockets_folder() / paths.key[:16]
    usual = at_home if len(os.fsencode(at_home)) <= MAX_BUS_PATH_BYTES else paths.control_socket.with_suffix("")
    folder = link.readlink() if link.is_symlink() and link.readlink().parent.parent.is_dir() else usual
    for each in (folder.parent, folder):
        _make_socket_folder(each)
    if not link.is_symlink() or link.readlink() != folder:
        link.unlink(missing_ok=True)
        link.symlink_to(folder)
    return folder


def remove_bus(paths: StatePaths, bus: Path) -> None:
    """Unless a job is left that dials it."""
    if not any(job.is_live() for job in jobs_in(paths.jobs)):
        shutil.rmtree(bus, ignore_errors=True)
        with suppress(OSError):  # The next start replaces it.
            (paths.state / "bus").unlink()


def _last_addresses(paths: StatePaths) -> list[tuple[str, int]]:
    try:
        return [
            (host, int(port)) for host, port in map(str.split, (paths.state / "addresses").read_text().splitlines())
        ]
    except (OSError, ValueError):
        return []


def _first_free(
    host: str,
    ports: list[int],
    held: Descriptors,
    remedy: str = "Set server.port or --port to a free one (0 picks one)",
) -> socket.socket:
    for port in ports[:-1]:
        with suppress(OSError):
            return _tcp(host, port, held)
    try:
        return _tcp(host, ports[-1], held)
    except OSError as error:
        fix = remedy if error.errno == errno.EADDRINUSE else ""
        raise StartupError(
            f"server_listen_failed: {host}:{ports[-1]}: {error.strerror}. {fix or 'Check server.host and server.port'}."
        ) from None


def _tcp(host: str, port: int, held: Descriptors) -> socket.socket:
    if (inherited := held.inherit(f"{host}:{port}")) is not None:
        listener = socket.socket(fileno=inherited)
    else:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    listener.setblocking(False)
    held.hold(f"{host}:{listener.getsockname()[1]}", listener.fileno())
    return listener


def _unix(path: Path, held: Descriptors) -> socket.socket:
    if (inherited := held.inherit(str(path))) is not None:
        listener = socket.socket(fileno=inherited)
    else:
        _make_socket_folder(path.parent)
        path.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(path))
        path.chmod(0o600)
        listener.listen(BACKLOG)
    listener.setblocking(False)
    held.hold(str(path), listener.fileno())
    return listener


def _make_socket_folder(folder: Path) -> None:
    """It may be in /tmp, where another user can have made it first."""
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid():
        raise StartupError(
            f"runtime_folder_unsafe: {folder} is not a folder of yours. Remove it, or set XDG_RUNTIME_DIR to one."
        )
    folder.chmod(0o700)
