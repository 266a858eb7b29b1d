"""The manual's examples, so that tests run what readers are told to."""

import re

from tests.projects import REPO


def documented(page, language, containing):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (REPO / "docs" / page).read_text(), re.M | re.S)
    [block] = [block for block in blocks if containing in block]
    return block
