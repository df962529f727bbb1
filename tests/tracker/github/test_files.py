import pytest

from lorenz.sdk import TrackerError
from tests.support.trackers.github.backend import REPO, GitHub
from tests.support.trackers.protocol import on
from tests.tracker.test_uploads import contents

pytestmark = on(GitHub)


def test_a_fine_grained_token_gets_a_private_screenshot_again_and_again_and_is_told_why_not_a_log(backend, client):
    issue, server = backend.seed("Any").id, backend.server
    server.is_classic = False
    image, log = server.store("any.jpg", b"Picture"), server.store("run.log", b"Text")
    backend.person_comments(issue, f'<img width="80" alt="Image" src="{image}" />\r\n\r\nSee {log}.')

    for _ in range(2):
        server.storage.signatures.clear()  # Five minutes have passed.
        picture, other = client.attachments(issue)
        assert contents([picture]) == [("Image.jpg", b"Picture")]
    with pytest.raises(TrackerError, match=r"run\.log status 404.*only to a classic token"):
        contents([other])


def test_a_public_repository_s_issue_can_t_borrow_the_token_for_a_private_file(backend, client):
    server = backend.server
    server.is_private = False
    own, foreign = server.store("own.log", b"Text"), server.store("foreign.log", b"Private", is_private=True)

    first, second = client.attachments(backend.seed("Any", description=f"{own} {foreign}").id)

    assert contents([first]) == [("own.log", b"Text")]
    with pytest.raises(TrackerError, match="another repository's"):
        contents([second])


def test_older_addresses_count_and_other_pages_of_the_site_do_not(backend, client):
    site, storage = backend.server.url, backend.server.storage
    storage.files["/12/34-old.gif"] = b"Old"
    storage.public.add("/12/34-old.gif")
    links = [f"![before]({storage.url}/12/34-old.gif)", f"{site}/{REPO}/files/7/a%20b.txt"]
    links += [
        f"{site}/acme/other/files/7/c.txt",
        f"{site}/{REPO}/blob/main/d.png",
        f"https://x.example/?to={links[1]}2",
    ]

    files = client.attachments(backend.seed("Any", description="\n".join(links)).id)

    assert [file.name for file in files] == ["before.gif", "a b.txt"] and b"".join(files[0].read()) == b"Old"
