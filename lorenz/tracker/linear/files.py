"""The files that Linear stores for an issue. Their addresses are signed, so only the API gets the credential."""

import re
from contextlib import suppress
from functools import partial

import orjson

from lorenz.model.json_values import first_text
from lorenz.sdk import Attachment
from lorenz.tracker.linear import queries
from lorenz.tracker.linear.api import Api
from lorenz.tracker.linear.reading import BEGINNING, read_comments
from lorenz.tracker.links import distinct, is_html, links_to

STORAGE = "https://uploads.linear.app"
SIGNING = {"public-file-urls-expire-in": "600"}  # Seconds. With this header, Linear signs each address in its reply.
EMBED = re.compile(r"<linear-embed [^<>]*>([^<]*)</linear-embed>")  # A file or a video, described in JSON.


def files_of(api: Api, issue_id: str) -> list[Attachment]:
    """`api` must send SIGNING."""
    issue = api.run(queries.FILES, id=issue_id, since=BEGINNING)
    files = _in_text(api, issue.get("description"))
    # Most of what Linear calls attachments are links to pull requests and other sites.
    for node in api.nodes("issue.attachments", queries.ATTACHMENTS, issue.get("attachments"), id=issue_id):
        files += _linked_in(api, first_text(node, "url"), first_text(node, "title"))
    for comment in read_comments(api, issue_id, first_page=issue.get("comments")):
        files += _in_text(api, comment.body) if comment.steers else ()
    return distinct(files)


def _in_text(api: Api, markdown: str | None) -> list[Attachment]:
    files = []
    for position, part in enumerate(EMBED.split(markdown or "")):
        if position % 2 == 0:
            files += _linked_in(api, part)
            continue
        with suppress(orjson.JSONDecodeError):
            embed = orjson.loads(part)
            files += _linked_in(api, first_text(embed, "href", "src"), first_text(embed, "name", "title"))
    return files


def _linked_in(api: Api, markdown: str | None, title: str | None = None) -> list[Attachment]:
    upload = rf"(?P<file>{re.escape(STORAGE)}(?:/[\w-]+(?:\.\w+)?)+)(?:\?[\w.=&%~-]*[\w=-])?"
    files = []
    for address, label in links_to(upload, markdown):
        name = title or label or address["file"].rpartition("/")[2]
        read = partial(api.download, address[0], f"linear file {name}", may_be_html=is_html(name))
        files.append(Attachment(id=address["file"], name=name, read=read, link=address["file"]))
    return files
