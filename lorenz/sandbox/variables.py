"""The variables that send a run's caches and temporary files to folders that it may write. Pure."""

from collections.abc import Mapping

# Each under the workspace's private folder. The user's own tools never read these, so a run cannot poison them.
CACHES = {
    "XDG_CACHE_HOME": "cache",
    "XDG_STATE_HOME": "state",
    "PIP_CACHE_DIR": "cache/pip",
    "UV_CACHE_DIR": "cache/uv",
    "npm_config_cache": "cache/npm",
    "PNPM_HOME": "cache/pnpm",
    "YARN_GLOBAL_FOLDER": "cache/yarn-global",
    "BUN_INSTALL_CACHE_DIR": "cache/bun",
    "CARGO_HOME": "cache/cargo",
    "GOPATH": "cache/go",
    "GOMODCACHE": "cache/go/pkg/mod",
    "GOCACHE": "cache/go-build",
    "GRADLE_USER_HOME": "cache/gradle",
    "MAVEN_USER_HOME": "cache/maven",
}
# These also say where the user's logins are, which a hook outside the sandbox may need.
WITH_LOGINS = ("CARGO_HOME", "GRADLE_USER_HOME", "MAVEN_USER_HOME", "XDG_STATE_HOME")
REGISTRY_SETTINGS = {
    "npm_config_userconfig": ["~/.npmrc"],
    "PIP_CONFIG_FILE": ["~/.config/pip/pip.conf", "~/.pip/pip.conf"],
}
TEMPORARY = ("TMPDIR", "TMP", "TEMP", "CLAUDE_CODE_TMPDIR")


def shared_caches(private_folder: str) -> dict[str, str]:
    return {name: f"{private_folder}/{folder}" for name, folder in CACHES.items() if name not in WITH_LOGINS}


def redirections(private_folder: str, temporary: str, environ: Mapping[str, str]) -> dict[str, str]:
    # Java reads no TMPDIR.
    maven = (
        f"{environ.get('MAVEN_OPTS', '')} -Djava.io.tmpdir={temporary} -Dmaven.repo.local={private_folder}/cache/maven"
    )
    return (
        {name: f"{private_folder}/{folder}" for name, folder in CACHES.items()}
        | dict.fromkeys(TEMPORARY, temporary)
        | {"TMPPREFIX": f"{temporary}/zsh", "MAVEN_OPTS": maven.strip()}
        | {"PYENV_REHASH_TIMEOUT": "0"}  # A profile that starts pyenv would wait a minute for its read-only shims.
    )


def without_signing(environ: Mapping[str, str]) -> dict[str, str]:
    """For a run that cannot read the user's keys, where every commit would fail otherwise."""
    count = environ.get("GIT_CONFIG_COUNT", "")
    first = int(count) if count.isdecimal() else 0
    variables: dict[str, str] = {}
    for number, key in enumerate(("commit.gpgsign", "tag.gpgsign"), first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": "false"}
    return variables | {"GIT_CONFIG_COUNT": str(first + 2)}
