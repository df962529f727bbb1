"""Posting a comment once, however often that is asked for."""

from lorenz.delivery.pulls.connection import Connection
from lorenz.delivery.pulls.outgoing import outgoing
from lorenz.model.forge_requests import ForgeAnswer, PostReply
from lorenz.remote.signature import HIDDEN, sign


def post(connection: Connection, request: PostReply) -> ForgeAnswer:
    forge, number, reply = connection.forge, request.subject.pull.number, request.reply
    assert number
    mark, pull = f"<!-- lorenz:{reply.key} -->", forge.read(number)
    # One that is no longer open lists no comments, so an earlier try could not be told.
    if pull.state == "open" and not any(mark in comment.text for comment in pull.comments):
        forge.comment(number, sign(outgoing(connection.strict_redactor, reply.text), f"{mark}\n{HIDDEN}"), reply.thread)
    return ForgeAnswer(request.id)
