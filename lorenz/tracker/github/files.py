"""The files that people upload into an issue's text. GitHub's API has no route for them.

The rendered text has a signed address for each image and video, which works for any kind of token. Other files are only
on the site, where a private repository's take a classic token.
"""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from lorenz.model.json_values import Json, dig, first_text
from lorenz.remote.errors import RemoteError
from lorenz.remote.github import Api
from lorenz.remote.github_settings import site_of
from lorenz.remote.http import HttpClient
from lorenz.sdk import Attachment
from lorenz.tracker.links import FILE_NAME, GUID, is_html, links_to

SIGNED_STORAGE = "https://private-user-images.githubusercontent.com"
PUBLIC_STORAGE = "https://user-images.githubusercontent.com"  # Of images from before 2023, which anyone may read.


class Files:
    def __init__(self, api: Api) -> None:
        self._api, self._site = api, site_of(api.base_url.rstrip("/"))

    def linked_in(self, markdown: str | None) -> list[Attachment]:
        below = rf"(?:user-attachments|(?i:{re.escape(self._api.repo)}))"  # Older uploads are below the repository.
        on_site = rf"{re.escape(self._site)}/{below}/(?:assets/(?:\d+/)?{GUID}|files/\d+/(?P<name>{FILE_NAME}))"
        public = rf"{re.escape(PUBLIC_STORAGE)}/\d+/(?P<public>{FILE_NAME})"
        files = []
        for address, label in links_to(f"{on_site}|{public}", markdown):
            url = address[0]
            name = unquote(address["name"] or "") or _with_suffix_of(url, label or "image")
            fetch = self._from_storage if address["public"] else self._from_site
            files.append(Attachment(id=url, name=name, read=partial(fetch, url, name), link=url))
        return files

    def with_signed_addresses(self, files: Sequence[Attachment], number: int, raw: Json) -> list[Attachment]:
        """`raw` is the issue or the comment that links to them."""
        guids = {file.id: found[1] for file in files if (found := re.search(rf"/assets/(?:\d+/)?({GUID})$", file.id))}
        if not guids:
            return list(files)
        path = f"issues/{number}" if "number" in raw else f"issues/comments/{raw['id']}"
        # Never from the cache, since an address is valid for five minutes.
        accept = {"Accept": "application/vnd.github.full+json"}
        reply = self._api.request("GET", f"repos/{self._api.repo}/{path}", headers=accept)
        signed_address = rf'"({re.escape(SIGNED_STORAGE)}/\d+/\d+-({GUID})(?:\.\w+)?\?[^"\s]+)"'
        rendered = re.findall(signed_address, first_text(reply.data, "body_html") or "")
        signed = {guid.lower(): html.unescape(url) for url, guid in rendered}

        def from_storage(file: Attachment) -> Attachment:
            if not (url := signed.get(guids.get(file.id, "").lower())):
                return file
            name = _with_suffix_of(url, file.name)
            return replace(file, name=name, read=partial(self._from_storage, url, name))

        return list(map(from_storage, files))

    def _from_storage(self, url: str, name: str) -> Iterator[bytes]:
        return self._api.download(url, f"github file {name}")

    def _from_site(self, url: str, name: str) -> Iterator[bytes]:
        # Anyone can write in a public repository, and could link to a private one's file that the token opens.
        is_private = dig(self._api.get("").data, "private") is True
        headers = {"Authorization": f"Bearer {self._api.token()}"} if is_private else {}
        site = HttpClient("github", self._site, headers, self._api.credential_fix)
        try:
            yield from site.download(url, f"github file {name}", signed_in=True, may_be_html=is_html(name))
        except RemoteError as error:
            if error.status != 404:
                raise
            cause = "GitHub gives a private repository's files, other than images and videos, only to a classic token"
            cause = cause if is_private else "It was deleted, or it is another repository's"
            raise RemoteError(f"github file {name} status 404. {cause}. Paste its text into the issue.", 404) from None


def _with_suffix_of(url: str, name: str) -> str:
    """Gives a name its file's suffix, since GitHub labels a pasted screenshot just "Image"."""
    suffix = PurePosixPath(urlsplit(url).path).suffix
    return name if name.lower().endswith(suffix.lower()) else name + suffix
