import re

from msgspec import structs

from hyperframes.cli import drawing
from hyperframes.protocol import traces
from tests.desk import Desk


def trace_of(frames):
    return traces.trace(frames[0].header.frame_id, frames[0].header.context_id, frames, set())


def test_a_long_chain_runs_straight_down_and_a_side_branch_is_indented():
    desk = Desk()
    request = desk.send(desk.root())
    whole = trace_of([request, desk.send(desk.reply(request, {"tax_rate": 1}))])
    first, reply = whole.frames
    ids = [first.frame_id, *map(str, range(3000))]
    chain = [structs.replace(reply, frame_id=ids[n + 1], parents=[ids[n]]) for n in range(3000)]
    heads = [
        line for line in drawing.tree(structs.replace(whole, frames=[first, *chain, reply])) if "●" in line
    ]
    assert [line.partition(" ")[0] for line in heads] == ["●", "├─●", *["●"] * 3000]


def test_text_from_a_frame_cannot_break_out_of_a_mermaid_label():
    desk = Desk()
    hostile = '"] --> x\n<script>%%{init}%% #35; `a`'
    request = desk.send(desk.root(metadata={"reason": hostile}))
    chart = list(drawing.mermaid(trace_of([request, desk.send(desk.reply(request, {"tax_rate": 1}))])))
    assert chart[0] == "flowchart TD"
    assert chart[-1] == "    f1 --> f2"
    assert "script" in chart[1]
    assert re.fullmatch(r'    f1\["([^"<>`%\n]|<br>)*"\]', chart[1])
