import base64
import json
import re
import shutil
import subprocess
import sys
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from random import Random

import pytest
import uharfbuzz
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hyperframes.sdk import BadInputError
from tests.unit.report.summaries import (
    FRAME_ID,
    assert_shown,
    campaign,
    change,
    pages,
    publish_all,
    spend_of,
    squeeze,
    texts,
)

MARKUP = [
    '#panic("run") $x^2$ @label // note',
    "<script>alert(1)</script> &amp; <b>",
    "*bold* _it_ `code` ~~gone~~ a|b \\",
    "[link](https://a.example) ![i](x) www.a.example",
    "{{ 7 * 7 }} {count} {% raw %}",
    "=SUM(A1)",
]


def with_vendors(*names):
    return {"finance": spend_of(dict.fromkeys(names, "10.00"))}


def test_the_same_input_gives_the_same_bytes_in_another_process():
    script = (
        "import hashlib, tests.unit.report.summaries as s;"
        "print(hashlib.sha256(b''.join(s.publish_all(s.campaign()).values())).hexdigest())"
    )
    root = Path(__file__).parents[3]
    other = subprocess.run(
        [sys.executable, "-c", script], cwd=root, capture_output=True, text=True, check=True
    )
    assert other.stdout.strip() == sha256(b"".join(publish_all(campaign()).values())).hexdigest()


def test_names_stay_text():
    files = publish_all(with_vendors(*MARKUP))
    assert_shown(files, *MARKUP)
    assert b"<script" not in files["report.html"]
    assert b"https://" not in files["report.md"]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.text(st.sampled_from("\\`*_[]()<>|~#$&!-+=.:;1a \n"), min_size=1, max_size=12))
def test_no_name_changes_the_structure_of_the_markdown(name):
    def tags(name):
        request = with_vendors(name, "Other")
        request["finance"]["campaign_id"] = name
        page = MarkdownIt("gfm-like", {"linkify": False}).render(publish_all(request)["report.md"].decode())
        return re.findall(r"<\w+", page)

    assert tags(name) == tags("Plain")


def test_a_character_that_no_font_has_is_written_as_its_code_point():
    name = "Acme \U00013000 杭州\ue000 한국"
    files = publish_all(with_vendors(name))
    assert "Acme[U+13000]杭州[U+E000]한국" in texts(files)[0]
    assert json.loads(files["summary.json"])["spend"]["top_vendors"][0]["name"] == name


def test_any_unicode_at_all_can_be_typeset():
    random = Random(7)
    points = [*range(0x3400), *range(0xF900, 0x10000), *range(0x1F000, 0x1FB00), *range(0xE0000, 0xE0200)]
    for _ in range(12):
        names = [
            "".join(chr(random.choice(points)) + random.choice(["", "a", " "]) for _ in range(8))
            for _ in "abc"
        ]
        assert "30.00" in texts(publish_all(with_vendors(*names)))[0]


def test_garbled_text_does_not_cost_other_names_their_script():
    text = texts(publish_all(with_vendors("\u0600长\U0001f3fb", "长\u0e33", "한국")))[0]
    assert "[U+0600]长" in text
    assert "한국" in text


def test_a_name_cannot_reverse_the_figures_after_it():
    files = publish_all(with_vendors("Acme\u202e", "Other"))
    assert not any("\u202e" in text for text in texts(files))


def test_the_html_carries_the_chinese_glyphs_that_it_needs():
    page = publish_all(campaign())["report.html"].decode()
    font = base64.b64decode(re.search(r'base64,([^"]+)"', page)[1])
    assert set(map(ord, "杭州青岚文化传媒有限公司")) <= set(uharfbuzz.Face(font).unicodes)
    assert b"@font-face" not in publish_all(with_vendors("Acme"))["report.html"]


def test_500_vendors_are_all_in_a_full_report_and_summed_in_a_standard_one():
    request = with_vendors(*(f"Vendor {number}." for number in range(1, 501)))
    full = pages(publish_all(request, full_depth=True)["report.pdf"])
    assert len(set(re.findall(r"Vendor\d+\.", "".join(full)))) == 500
    assert all("VendorRowsSpendShare" in page for page in full)
    assert_shown(publish_all(request), "490 others", "450 others")


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler-utils")
def test_long_names_and_large_amounts_stay_inside_the_margins_and_apart():
    request = campaign()
    names = ["W" * 200, "A very long name " * 11, "长" * 200, ",".join("123456789" * 10), "ก" * 200]
    request["finance"] |= spend_of(dict.fromkeys(names, "-987654321098.76"), campaign_id="W" * 120)
    request["finance"]["comparison"]["by_vendor"] = [change(n, "987654321098.76", "-1.00") for n in names]
    request["finance"]["files"][0]["name"] = "W" * 200
    request["competitive"]["competitors"][0] |= {"name": "W" * 300, "url": "https://a.example/" + "w" * 900}
    pdf = publish_all(request)["report.pdf"]
    boxes = subprocess.run(
        ["pdftotext", "-bbox", "-", "-"], input=pdf, capture_output=True, check=True
    ).stdout
    for page in boxes.split(b"<page")[1:]:
        found = re.findall(rb'xMin="(\S+)" yMin="(\S+)" xMax="(\S+)"', page)
        words = sorted((round(float(y)), float(left), float(right)) for left, y, right in found)
        assert all(left > 50 and right < 548 for _, left, right in words)
        assert not [(a, b) for a, b in pairwise(words) if a[0] == b[0] and a[2] > b[1] + 1]


def test_a_short_table_that_is_taller_than_a_page_loses_no_row():
    names = [f"{'长' * 195}{number:03}." for number in range(12)]
    printed = pages(publish_all(with_vendors(*names))["report.pdf"])
    assert sum("VendorRowsSpendShare" in page for page in printed) > 1
    assert all(name in "".join(printed) for name in names)


def write(folder, **templates):
    for suffix, text in templates.items():
        (folder / f"report.{suffix}").write_text(text, encoding="utf-8")
    return folder


def test_a_users_templates_get_escaped_data_and_cannot_drop_the_marks(tmp_path):
    write(
        tmp_path,
        typ='#import "@hyperframes/report:1.0.0": summary\nOurs: #summary.spend.top_vendors.first().name',
        md="Ours: {{ summary.spend.top_vendors[0].name }}",
        html="<head></head><body class=a>Ours: {{ summary.spend.top_vendors[0].name }}</body>",
    )
    files = publish_all({"finance": spend_of({MARKUP[1]: "1.00"}, test_data=True)}, tmp_path)
    assert_shown(files, f"Ours: {MARKUP[1]}", "TEST DATA", FRAME_ID)


def test_a_template_can_adjust_the_built_in_layout(tmp_path):
    (tmp_path / "logo.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')
    write(
        tmp_path,
        typ='#import "@hyperframes/report:1.0.0": report\n'
        '#report(accent: rgb("#6b2d5c"), logo: image("logo.svg", height: 12mm), omit: ("customers",))',
        html='{% extends "hyperframes/report.html" %}{% block footer %}Confidential{% endblock %}',
    )
    pdf, _, page = texts(publish_all(campaign(), tmp_path))
    assert "£5,499,500.25" in pdf
    assert squeeze("Customers and regions") not in pdf
    assert "£5,499,500.25" in page
    assert page.endswith("Confidential")


def test_the_templates_in_the_manual_work(tmp_path):
    manual = (Path(__file__).parents[3] / "docs" / "reports.md").read_text(encoding="utf-8")
    examples = re.findall(r"```(typ|html)\w*\n(.*?)```", manual, re.DOTALL)
    assert len(examples) == 3
    (tmp_path / "logo.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')
    for suffix, example in examples:
        assert_shown(publish_all(campaign(), write(tmp_path, **{suffix: example})), "4,000,000.10")


def test_a_changed_template_is_used_at_once(tmp_path):
    for word in ("First", "Second"):
        assert_shown(publish_all(with_vendors("A"), write(tmp_path, typ=word, md=word, html=word)), word)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ({"typ": "Fine\n#missing"}, r"(?s)templates/report\.typ.*unknown variable: missing.*report\.typ:2"),
        ({"typ": '#import "@preview/cetz:0.3.0"'}, "from the network"),
        ({"typ": '#read("../outside.txt")'}, "cannot be typeset"),
        ({"typ": "#set page(foreground: [DRAFT])\nText"}, "use its background"),
        ({"typ": '#set document(keywords: "ours")\nText'}, "hold the audit ID"),
        ({"typ": "\n"}, "is empty"),
        ({"md": "Fine\n{% if %}"}, r"templates/report\.md, line 2"),
        ({"html": "{{ summary.spent }}"}, r"templates/report\.html.*spent"),
    ],
)
def test_a_broken_template_is_named_with_its_fault(tmp_path, template, message):
    (tmp_path / "outside.txt").write_text("Not for templates")
    (tmp_path / "templates").mkdir()
    with pytest.raises(BadInputError, match=message):
        publish_all(with_vendors("A"), write(tmp_path / "templates", **template))
