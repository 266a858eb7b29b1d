"""Write the characters that no font can draw as their code points, such as `[U+13000]`.

Whether text can be drawn depends on shaping and font fallback, so the typesetter is asked, not a font's table.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hyperframes.agents.report.document import map_text

Probe = Callable[[list[str]], bool]

# Anything but Latin, common Chinese and the report's own punctuation, which are sure to be drawn.
_UNSURE = re.compile("[^\x00-\u017f\u4e00-\u9fa5–−“”…€、。：，；（）]")
_MAX_PROBES = 200


def legible(data: Any, drawable: Probe) -> Any:
    """A copy of `data` whose every string can be drawn."""
    missing = _failing({piece for text in _texts(data) for piece in _pieces(text)}, drawable)
    data = map_text(data, lambda text: "".join(_spell(p) if p in missing else p for p in _pieces(text)))
    # In garbled text, characters that can each be drawn may join into a cluster that cannot.
    garbled = _failing(_texts(data), drawable)
    return map_text(data, lambda text: _spell(text) if text in garbled else text)


def _texts(data: Any) -> set[str]:
    found: set[str] = set()

    def collect(text: str) -> str:
        found.add(text)
        return text

    map_text(data, collect)
    return found


def _pieces(text: str) -> Iterator[str]:
    """Split text into characters, each with its combining marks, which must come from the same font."""
    piece = ""
    for character in text:
        if piece and unicodedata.category(character) not in ("Mn", "Mc", "Me", "Cf"):
            yield piece
            piece = ""
        piece += character
    yield piece


def _failing(texts: Iterable[str], drawable: Probe) -> set[str]:
    """Halve each batch that fails. Whatever is unproven when the probes run out counts as failing."""
    batches = [sorted(filter(_UNSURE.search, texts))]
    found: set[str] = set()
    for _ in range(_MAX_PROBES):
        if not batches:
            break
        batch = batches.pop(0)
        if drawable(batch):
            continue
        if len(batch) == 1:
            found.update(batch)
        else:
            batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    return found.union(*batches)


def _spell(text: str) -> str:
    return _UNSURE.sub(lambda character: f"[U+{ord(character[0]):04X}]", text)
