import io
import json
import os
import pty
import sys

from hypothesis import given
from hypothesis import strategies as st

from hyperframes.sdk.logs import Log


def test_a_terminal_gets_colour(monkeypatch):
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        Log("router").warning("frame_refused", code="bad_signature")
        shown = os.read(screen.fileno(), 4096).decode()
    assert "\x1b[" in shown and "frame_refused" in shown and "bad_signature" in shown and "{" not in shown


@given(st.text())
def test_any_text_stays_one_field_of_one_line(text):
    before, sys.stderr = sys.stderr, io.StringIO()
    try:
        Log("clerk").about_run("ctx-" + "1" * 32, "ctx-" + "1" * 32, text).info("noted", text=text)
        (line,) = map(json.loads, sys.stderr.getvalue().splitlines())
    finally:
        sys.stderr = before
    assert (line["text"], line["trace_id"]) == (text, "1" * 32)
