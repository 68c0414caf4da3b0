"""Every relative link in the manual leads to a file that exists, and to a heading in it."""

import re
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2].resolve()
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


@cache
def html_of(page):
    return MarkdownIt().enable("table").render(page.read_text("utf-8"))


def anchors_of(page):
    """Return the anchors that GitHub gives a page's headings. It numbers repeated ones."""
    headings = re.findall(r"<h\d>(.*?)</h\d>", html_of(page))
    words = (re.sub(r"<.*?>|&\w+;|[^\w -]", "", heading) for heading in headings)
    counts = Counter(text.lower().replace(" ", "-") for text in words)
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}


def broken_links(page):
    for link in re.findall(r'<(?:a|img) [^>]*?(?:href|src)="(.*?)"', html_of(page)):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = (page.parent / unquote(url.path)).resolve() if url.path else page
        if not target.exists() or (
            url.fragment and unquote(url.fragment) not in anchors_of(target)
        ):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# WPT's `run`\n[a](#wpts-run) [b](page.md#walk) [c](gone.md) `[d](code)`\n\n"
        '<img src="gone.png">\n\n```sh\n# walk\n```\n'
    )
    assert list(broken_links(page)) == ["page.md#walk", "gone.md", "gone.png"]
