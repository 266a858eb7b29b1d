"""The report's fonts. They come from installed packages, so a report looks the same on every machine."""

from base64 import b64encode
from importlib.resources import files
from pathlib import Path

_SIMPLIFIED_CHINESE = 2  # Its place in the collection, after Japanese and Korean.
_FIRST_CJK = "\u2e80"


def font_folders() -> list[Path]:
    return [Path(str(files(package))) for package in ("manimgx_fonts", "manimgx_fonts_cjk")]


def embedded_cjk(text: str) -> str:
    """A data URL of a font cut down to the Chinese, Japanese and Korean in `text`; empty if it has none."""
    wanted = {ord(character) for character in set(text) if character >= _FIRST_CJK}
    if not wanted:
        return ""
    import uharfbuzz  # type: ignore[import-untyped]  # It ships no stubs.

    collection = uharfbuzz.Blob.from_file_path(str(next(font_folders()[1].glob("*.ttc"))))
    subset = uharfbuzz.SubsetInput()
    subset.unicode_set.update(wanted)
    subset.layout_feature_tag_set.clear()
    face = uharfbuzz.subset(uharfbuzz.Face(collection, _SIMPLIFIED_CHINESE), subset)
    return "data:font/otf;base64," + b64encode(face.blob.data).decode()
