"""The Markdown that agents write, as the dashboard and Jira both read it."""

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock


def markdown_parser(max_nesting: int = 20) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": max_nesting}).enable(["table", "strikethrough"])
    parser.block.ruler.before("paragraph", "unquoted", _ends_a_quote, {"alt": ["blockquote"]})
    return parser


def _ends_a_quote(state: StateBlock, _line: int, _end: int, silent: bool) -> bool:
    """Any line without `>` does. Looking for lazy continuations takes the parser quadratic time."""
    return silent and state.parentType == "blockquote"
