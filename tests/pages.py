"""The examples in the docs."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parent.parent


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def example(page, language):
    return next(text for kind, text in blocks(page) if kind == language)


def commands(text):
    lines = text.replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("adaptlam ")]
