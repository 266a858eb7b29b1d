"""Text from users and skills on its way to terminals, file names and headers."""

import json
import re
import unicodedata
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperframes.cli import display
from hyperframes.cli.inputs import read_files, read_json
from hyperframes.gateway.artifact_routes import attachment
from hyperframes.protocol import api
from hyperframes.protocol.errors import RejectedError

awkward = st.text(
    st.sampled_from('./\\-: "\r\n\x00\x1b\x7f\x9b\u202e长a') | st.characters(codec="utf-8"), max_size=300
)


def controls_in(text):
    return {c for c in text if unicodedata.category(c) == "Cc" or c == "\u202e"}


@given(awkward)
def test_no_text_reaches_a_terminal_as_a_control(text):
    assert not controls_in(display.plain(text))
    assert controls_in(display.lines(text)) <= {"\n"}
    printed = display.as_json({text: text})
    assert controls_in(printed) <= {"\n"} and json.loads(printed) == {text: text}


@given(awkward)
def test_any_name_is_one_visible_file_and_one_header(name):
    safe = api.safe_name(name)
    assert PurePosixPath(safe).parts == PureWindowsPath(safe).parts == (safe,)
    assert safe[0] not in ".-" and len(safe.encode()) <= 200 and not controls_in(safe)
    assert re.fullmatch(
        r"attachment; filename=\"[\w. -]+\"; filename\*=UTF-8''[\w.%~-]+", attachment(name), re.A
    )


@pytest.mark.parametrize("name", ["report.pdf", "支出 2024.csv", "a.tar.gz"])
def test_an_ordinary_name_is_kept(name):
    assert api.safe_name(name) == name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_json_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "in.json").write_text('\r\n{"name": "长",\r\n "n": 1}\r\n', encoding=encoding)
    assert read_json(f"@{tmp_path / 'in.json'}", "--input") == {"name": "长", "n": 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{'n': 1}", "line 1, column 2"),
        ('{"n": NaN}', "finite"),
        ('{"n": 1e999}', "finite"),
        ('{"n": 1, "n": 2}', "twice"),
        ('"\\ud800"', "Unicode"),
        ("[" * 100_000, "nest"),
        (json.dumps("x" * 600_000), "--file"),
        ("@absent.json", "cannot read absent.json"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json_names_its_cause(text, cause):
    with pytest.raises(RejectedError, match=cause):
        read_json(text, "--input")


@pytest.mark.parametrize(
    ("pairs", "value", "cause"),
    [
        (["spend.csv"], {}, "NAME=PATH"),
        (["a=."], {}, "directory"),
        ([f"a={__file__}"] * 2, {}, "twice"),
        ([f"a={__file__}"], {"a": 1}, "twice"),
        ([f"a={__file__}"], [], "object"),
    ],
)
def test_a_bad_file_option_names_its_cause(pairs, value, cause):
    with pytest.raises(RejectedError, match=cause):
        read_files(pairs, value)
