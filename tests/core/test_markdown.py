"""Whatever an agent writes, a Markdown parser finds only text, code and plain lists in it."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from papabot.core.markdown import inline, paragraphs

PIECES = [*"`\\*_[]()<>!#-=|~&/:\n ", "``", "```", "a", "1.", "@bob", "#12", "http://x.test/", "<img src=x>", "    "]
HARMLESS = {"paragraph", "inline", "text", "code_inline", "hardbreak", "bullet_list", "list_item"}


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_markup_gets_through(text):
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(paragraphs(text))
    tokens = [token for block in blocks for token in (block, *(block.children or ()))]
    assert {re.sub("_(open|close)$", "", token.type) for token in tokens} <= HARMLESS
    assert not any(re.search(r"(?<!\w)@bob|#12|http://x", t.content) for t in tokens if t.type == "text")


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("Call `a[0]` in snake_case, e.g. 2 > 1.", "Call `a[0]` in snake_case, e.g. 2 > 1."),
        ("Fixes #12, cc @bob.", "Fixes `#12`, cc `@bob`."),
        ("/close", "\\/close"),
    ],
)
def test_ordinary_text_stays_readable(text, written):
    assert inline(text) == written
