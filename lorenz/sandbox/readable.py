"""What a run may read and run without being told to: the system, the user's tools, and a few settings."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from os.path import basename, dirname, isdir, join, realpath

from lorenz.model.bridges import command_words, executable_of

# fmt: off
SYSTEM = (
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix", "/snap", "/proc", "/sys",
)
IN_HOME = (
    ".profile", ".bash_profile", ".bash_login", ".bashrc", ".bash_aliases", ".bash_logout", ".inputrc",
    ".zshenv", ".zprofile", ".zshrc", ".zlogin",
    ".nvm", ".pyenv", ".rbenv", ".rustup", ".asdf", ".volta", ".sdkman", ".tool-versions",
    ".cargo/bin", ".cargo/env", ".cargo/config", ".cargo/config.toml", ".local/bin", ".local/lib",
    ".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx", ".local/pipx", ".local/share/mise",
    ".local/share/fnm", ".local/share/claude", ".agents/skills",
)
# Each names a toolchain's folder, or the certificates of a company's network.
VARIABLES = (
    "RUSTUP_HOME", "JAVA_HOME", "GOROOT", "NVM_DIR", "PYENV_ROOT", "CODEX_PATH", "CLAUDE_CODE_EXECUTABLE",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
)
# fmt: on
SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".py", ".jar")
MAX_INCLUDES = 50
_GIT_FILE = re.compile(r'^\s*(path|excludesfile|attributesfile|template)\s*=\s*"?([^"#;\n]+)', re.I | re.M)


class Readable:
    """Finds real paths. None of them is, or holds, one of the `private` ones, though it may be inside one."""

    def __init__(self, environ: Mapping[str, str], home: str, private: Iterable[str]) -> None:
        self._environ, self._home = environ, home
        self._config = environ.get("XDG_CONFIG_HOME") or join(home, ".config")
        # ~/.local looks like an install folder, but has keyrings and other programs' data too.
        always = (home, join(home, ".local"), join(self._config, "git/credentials"))
        self._private = {realpath(path) for path in (*always, *private)}

    def by_default(self) -> list[str]:
        named = (self._environ.get(name, "") for name in VARIABLES)
        resolver = dirname(realpath("/etc/resolv.conf"))  # The whole folder, since the file gets replaced.
        in_home = (join(self._home, name) for name in IN_HOME)
        return self.allowed([*SYSTEM, resolver, *in_home, *named, *self._git_settings(), *self._on_path()])

    def for_program(self, command: str) -> list[str]:
        """The install folder of the program that a shell line starts first."""
        return self.allowed(self._around(program)) if (program := self.program_of(command)) else []

    def for_bridge(self, command: str) -> list[str]:
        """That, the install folders of the scripts that the line names, and the other files that it names."""
        paths = (self._expanded(word) for word in command_words(command))
        files = [path for path in paths if path.startswith("/") and os.path.isfile(path)]
        scripts = (file for file in files if file.endswith(SCRIPTS) or os.access(file, os.X_OK))
        folders = (folder for script in scripts for folder in self._around(script))
        return [*self.for_program(command), *self.allowed([*files, *folders])]

    def program_of(self, command: str) -> str | None:
        program = self._expanded(executable_of(command) or "")
        found = shutil.which(program, path=self._environ.get("PATH"))
        return found if found and found.startswith("/") else None

    def allowed(self, paths: Iterable[str]) -> list[str]:
        present = (realpath(path) for path in dict.fromkeys(paths) if path.startswith("/") and os.path.exists(path))
        return list(dict.fromkeys(part for path in present for part in self._without_private(path)))

    def _without_private(self, path: str) -> Iterator[str]:
        """Landlock can only allow. So a folder that holds something private is allowed child by child."""
        if not self._holds_private(path):
            yield path
        elif path not in self._private:
            for child in _entries(path):
                if not child.is_symlink():
                    yield from self._without_private(child.path)

    def _holds_private(self, path: str) -> bool:
        return any(is_within(each, path) for each in self._private)

    def _on_path(self) -> Iterator[str]:
        entries = self._environ.get("PATH", "").split(":")
        for folder in dict.fromkeys(realpath(entry) for entry in entries if entry.startswith("/")):
            if not _is_system(folder):
                yield self._install_folder(folder)
                targets = (realpath(entry.path) for entry in _entries(folder) if entry.is_symlink())
                yield from (self._installed_with(target) for target in targets if not _is_system(target))

    def _around(self, file: str) -> list[str]:
        """A link, such as a venv's `python`, needs what is around it as well as what is around its target."""
        return [self._installed_with(each) for each in {join(realpath(dirname(file)), basename(file)), realpath(file)}]

    def _installed_with(self, file: str) -> str:
        folder = self._install_folder(dirname(file))
        return file if self._holds_private(folder) else folder

    def _install_folder(self, folder: str) -> str:
        packages, found, _ = f"{folder}/".partition("/node_modules/")
        if found:
            return f"{packages}/node_modules"
        prefix = dirname(folder)
        # Not ~/.docker for its `bin`, nor another project for its own.
        is_prefix = basename(folder) in ("bin", "sbin") and isdir(join(prefix, "lib"))
        is_safe = is_prefix and not os.path.exists(join(prefix, ".git")) and not self._holds_private(prefix)
        return prefix if is_safe else folder

    def _git_settings(self) -> Sequence[str]:
        """Git stops at a file that its settings name and that it cannot read."""
        files = [self._environ.get("GIT_CONFIG_GLOBAL") or join(self._home, ".gitconfig"), f"{self._config}/git/config"]
        others = [f"{self._config}/git"]
        for file in files:  # It grows.
            with suppress(OSError), open(file, errors="replace") as settings:
                for key, value in _GIT_FILE.findall(settings.read()):
                    is_included = key.lower() == "path" and len(files) < MAX_INCLUDES
                    if os.path.isfile(path := join(dirname(file), self._expanded(value.strip()))):
                        (files if is_included else others).append(path)
        return [*files, *others]

    def _expanded(self, word: str) -> str:
        return re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/)", lambda _: self._home, word)


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _is_system(path: str) -> bool:
    return "/".join(path.split("/")[:2]) in SYSTEM


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
