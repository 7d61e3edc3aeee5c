"""The examples, text and links of the docs."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parent.parent.resolve()
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)


def blocks(page):
    return BLOCK.findall((ROOT / page).read_text())


def example(page, language):
    return next(text for kind, text in blocks(page) if kind == language)


def commands(text):
    lines = text.replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("adaptlam ")]


def prose(page):
    return BLOCK.sub("", (ROOT / page).read_text())


def links(page):
    """The file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page).lower(), re.M)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
