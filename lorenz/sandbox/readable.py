"""What a run may read and run without being told to: the system, the user's tools, and their settings."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from os.path import basename, dirname, isdir, isfile, join

from lorenz.model.bridges import command_words, executable_of
from lorenz.workflow import credentials, references, user_files
from lorenz.workflow.agent_folders import LOCATIONS
from lorenz.workflow.user_files import PROFILES, read_text

# fmt: off
SYSTEM = (
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix", "/snap", "/proc", "/sys",
)
IN_HOME = (
    *PROFILES, ".bash_logout", ".inputrc", ".oh-my-zsh",
    ".nvm", ".pyenv", ".rbenv", ".rustup", ".asdf", ".volta", ".sdkman", ".tool-versions",
    ".cargo/bin", ".cargo/env", ".cargo/config", ".cargo/config.toml", ".local/bin", ".local/lib",
    ".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx", ".local/pipx", ".local/share/mise",
    ".local/share/fnm", ".local/share/claude", ".local/share/pypoetry/venv", ".agents/skills",
)
# Their tools stop at a file that they cannot read. Each is allowed unless it holds a credential.
TOOL_SETTINGS = (
    ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".huskyrc", ".config/husky/init.sh", ".config/pnpm/rc",
    ".config/uv/uv.toml", ".config/pypoetry/config.toml", ".config/go/env", ".config/mise/config.toml",
)
# Each names a toolchain's folder, or the certificates of a company's network.
VARIABLES = (
    "RUSTUP_HOME", "JAVA_HOME", "GOROOT", "NVM_DIR", "PYENV_ROOT", "CODEX_PATH", "CLAUDE_CODE_EXECUTABLE",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
)
# Never allowed as a whole. ~/.local looks like an install folder, but has keyrings and other programs' data too.
PRIVATE_IN_HOME = ("", ".local", ".ssh", *(location.usual for location in LOCATIONS.values()))
# fmt: on
SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".py", ".rb", ".sh", ".jar")
FILTERS = ("clean", "smudge", "process")


class Readable:
    """Finds the real paths that a run may read. None is, or holds, a `private` one, though it may be inside one."""

    def __init__(self, environ: Mapping[str, str], home: str, private: Iterable[str]) -> None:
        self._environ, self._home = environ, home
        self._real_home = realpath(home)
        self._config = environ.get("XDG_CONFIG_HOME") or join(home, ".config")
        always = (*(join(home, name) for name in PRIVATE_IN_HOME), join(self._config, "git/credentials"))
        self._private = {realpath(path) for path in (*always, *private)}
        self._holders = {above for path in self._private for above in (path, *_above(path))}

    def by_default(self) -> list[str]:
        named = (self._environ.get(name, "") for name in VARIABLES)
        resolver = dirname(realpath("/etc/resolv.conf"))  # The whole folder, since the file gets replaced.
        in_home = (join(self._home, name) for name in IN_HOME)
        profiles = user_files.profiles(self._home)
        settings = [*profiles, *(join(self._home, name) for name in TOOL_SETTINGS)]
        harmless = [path for path in settings if not any(credentials.in_text(read_text(path)))]
        # A profile that sources a whole folder must list it first.
        folders = {dirname(path) for path in profiles} - {self._home}
        listed = {folder: {entry.path for entry in _entries(folder)} for folder in folders}
        harmless += [folder for folder, paths in listed.items() if paths and paths.issubset(harmless)]
        tools = self._on_path(profiles)
        return self.allowed([*SYSTEM, resolver, *in_home, *named, *harmless, *self._git_settings(), *tools])

    def for_program(self, command: str) -> list[str]:
        """The install folder of the program that a shell line starts first."""
        return self.allowed(self._around(program)) if (program := self.program_of(command)) else []

    def for_command(self, command: str) -> list[str]:
        """As `for_program`, plus the files that the line names and the install folders of those that are scripts."""
        paths = (self._expanded(word) for word in command_words(command))
        files = [path for path in paths if path.startswith("/") and isfile(path)]
        folders = (folder for script in filter(_is_script, files) for folder in self._around(script))
        return [*self.for_program(command), *self.allowed([*files, *folders])]

    def for_setting(self, command: str, agents_folder: str) -> Iterator[str]:
        """For a hook or a server in an agent's settings: its scripts, and none of the data that it is given."""
        own = realpath(agents_folder)
        named = (self._expanded(word.rstrip(";")) for word in command_words(command))
        for path in (each for each in (*named, self.program_of(command) or "") if each.startswith("/")):
            folder = realpath(path) if isdir(path) else dirname(realpath(path))
            is_script = _is_script(path)
            # A guard that cannot read the files beside it fails, and the agent then goes on unguarded.
            is_in_agents_folder = folder != own and is_within(folder, own)
            if is_in_agents_folder and (is_script or isdir(path)):
                yield folder
            elif is_script and not self._installation(folder) and self._project_of(folder) not in (None, folder):
                yield from self.allowed([folder])  # As in a repository of dotfiles.
            elif is_script:
                yield from self.allowed(self._around(path))

    def for_repository(self, source: str) -> list[str]:
        """The programs of the filters and commit hooks that a workspace inherits, and an `origin` that is a folder."""
        folder = _git_folder(source)
        config = read_text(join(folder, "config"))
        hooks = (entry.path for entry in _entries(join(folder, "hooks")) if not entry.name.endswith(".sample"))
        named = (path for hook in hooks for path in references.absolute_paths(read_text(hook)))
        programs = (each for path in named if isfile(path) and os.access(path, os.X_OK) for each in self._around(path))
        remotes = (url.strip('"').removeprefix("file://") for url in references.git_values(config, "url"))
        origins = (realpath(join(source, path)) for path in ("", *remotes))
        bare = [path for path in origins if re.search(r"bare\s*=\s*true", read_text(join(path, "config")))]
        return [*self.allowed([*programs, *self._filters(config)]), *bare]

    def program_of(self, command: str) -> str | None:
        program = self._expanded(executable_of(command) or "")
        found = shutil.which(program, path=self._environ.get("PATH"))
        return found if found and found.startswith("/") else None

    def allowed(self, paths: Iterable[str]) -> list[str]:
        present = (realpath(path) for path in dict.fromkeys(paths) if path.startswith("/") and os.access(path, os.F_OK))
        return list(dict.fromkeys(part for path in present for part in self._without_private(path)))

    def _without_private(self, path: str) -> Iterator[str]:
        """Landlock can only allow. So a folder that holds something private is allowed child by child."""
        if path not in self._holders:
            yield path
        elif path not in self._private:
            for child in _entries(path):
                if not child.is_symlink():
                    yield from self._without_private(child.path)

    def _on_path(self, profiles: Iterable[str]) -> Iterator[str]:
        added = (self._expanded(entry) for path in profiles for entry in references.put_on_path_by(read_text(path)))
        entries = (*self._environ.get("PATH", "").split(":"), *added)
        for folder in dict.fromkeys(realpath(entry) for entry in entries if entry.startswith("/")):
            if not _is_system(folder):
                yield self._installation(folder) or folder
                targets = (realpath(entry.path) for entry in _entries(folder) if entry.is_symlink())
                yield from (self._installed_with(target) for target in targets if not _is_system(target))

    def _around(self, file: str) -> list[str]:
        """A link, such as a venv's `python`, needs what is around it as well as what is around its target."""
        return [self._installed_with(each) for each in {join(realpath(dirname(file)), basename(file)), realpath(file)}]

    def _installed_with(self, file: str) -> str:
        """What a program needs to read: its install folder or, if it is part of a project, only itself."""
        folder = dirname(file)
        if installation := self._installation(folder):
            return installation
        # Such as ~/Downloads.
        is_personal = dirname(folder) == self._real_home and not basename(folder).startswith(".")
        has_other_things = folder in self._holders or is_personal or self._project_of(folder)
        return file if has_other_things else folder

    def _project_of(self, folder: str) -> str | None:
        """The top of the git working tree that it is in. A home that is one does not count."""
        above = (each for each in (folder, *_above(folder)) if not is_within(self._home, each))
        return next((each for each in above if os.access(f"{each}/.git", os.F_OK)), None)

    def _installation(self, folder: str) -> str | None:
        """The top of the packages or the prefix that the folder is part of. Not ~/.docker for its `bin`."""
        packages, found, _ = f"{folder}/".partition("/node_modules/")
        if found:
            return f"{packages}/node_modules"
        prefix = dirname(folder)
        is_prefix = basename(folder) in ("bin", "sbin") and isdir(join(prefix, "lib"))
        if not is_prefix or prefix in self._holders:
            return None
        return None if os.path.exists(f"{prefix}/.git") else prefix

    def _git_settings(self) -> Iterator[str]:
        """Git stops at a file that its settings name and that it cannot read."""
        yield f"{self._config}/git"
        for file in user_files.git_settings(self._home, self._environ):
            yield file
            yield from self._filters(config := read_text(file))
            yield from (self._expanded(path.strip('"')) for path in references.git_values(config, "hookspath"))

    def _filters(self, config: str) -> Iterator[str]:
        for command in references.git_values(config, *FILTERS):
            yield from self.for_command(command.replace('\\"', '"'))

    def _expanded(self, word: str) -> str:
        return user_files.expanded(word, self._home)


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _git_folder(source: str) -> str:
    """The one that all of a repository's worktrees share."""
    if isfile(dot_git := join(source, ".git")):
        own = join(source, read_text(dot_git).removeprefix("gitdir:").strip())
        return join(own, read_text(join(own, "commondir")).strip())
    return dot_git if isdir(dot_git) else source


def realpath(path: str) -> str:
    """The kernel's answer takes a fraction of the time of `os.path.realpath`, and each run asks a hundred times."""
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:
        return os.path.realpath(path)
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def _above(path: str) -> Iterator[str]:
    while path != "/":
        yield (path := path.rpartition("/")[0] or "/")


def _is_script(path: str) -> bool:
    return isfile(path) and (path.endswith(SCRIPTS) or os.access(path, os.X_OK))


def _is_system(path: str) -> bool:
    return "/".join(path.split("/")[:2]) in SYSTEM


def _entries(folder: str) -> list[os.DirEntry[str]]:
    """Empty for a folder that can't be listed, so that nothing in it is allowed."""
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
