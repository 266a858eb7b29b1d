"""Drawing a trace: as a tree for the terminal, or as a Mermaid chart."""

from collections import defaultdict
from collections.abc import Iterator

from hyperframes.cli.display import plain
from hyperframes.protocol import traces, wire
from hyperframes.protocol.frames import Frame
from hyperframes.protocol.traces import Decision, File, Trace

_MOST_SHOWN = 300


def tree(trace: Trace) -> Iterator[str]:
    """Each frame hangs from its latest parent. The longest line of descent runs straight down."""
    numbers = {frame.frame_id: number for number, frame in enumerate(trace.frames, 1)}
    tasks = {
        frame.metadata.get("confirm_id"): frame.frame_id for frame in trace.frames if frame.skill == "task"
    }
    below: dict[str | None, list[Frame]] = defaultdict(list)
    above: dict[str, str | None] = {}
    for frame in trace.frames:
        parent = max((each for each in frame.parents if each in above), key=numbers.__getitem__, default=None)
        if frame.skill == "decide" and not frame.parents and isinstance(frame.payload, dict):
            parent = tasks.get(str(frame.payload.get("confirm_id")))
        above[frame.frame_id] = parent if parent in above else None
        below[above[frame.frame_id]].append(frame)
    depth: dict[str, int] = {}
    for frame in reversed(trace.frames):
        depth[frame.frame_id] = 1 + max((depth[child.frame_id] for child in below[frame.frame_id]), default=0)
    details = _details(trace)
    pending = [(frame, "", "") for frame in reversed(below[None])]
    while pending:
        frame, lead, indent = pending.pop()
        children = sorted(below[frame.frame_id], key=lambda child: depth[child.frame_id])
        mark = "  ◀ asked about" if frame.frame_id == trace.subject else ""
        yield f"{lead}● {numbers[frame.frame_id]}  {plain(traces.title(frame))}{mark}"
        joined = [each for each in frame.parents if each != above[frame.frame_id]]
        links = [
            f"{verb} {', '.join(str(numbers.get(each, each)) for each in cited)}"
            for verb, cited in (("joins", joined), ("relies on", frame.references))
            if cited
        ]
        stamp = (
            f"{frame.timestamp:%Y-%m-%d %H:%M:%S}.{frame.timestamp.microsecond // 1000:03}Z  {frame.frame_id}"
        )
        for line in (stamp, *links, *details[frame.frame_id]):
            yield f"{indent}{'│' if children else ' '}   {plain(line)}"
        pending += [(child, indent, indent) for child in children[-1:]]
        pending += [(child, f"{indent}├─", f"{indent}│ ") for child in reversed(children[:-1])]


def _details(trace: Trace) -> dict[str, list[str]]:
    details: dict[str, list[str]] = defaultdict(list)
    for frame_id, steps in trace.steps.items():
        details[frame_id] += map(traces.step_line, steps)
    for repeat in trace.repeats:
        details[repeat.frame_id].append(
            f"SIGNED AGAIN at {repeat.timestamp:%Y-%m-%d %H:%M:%S}Z: {traces.title(repeat)}"
        )
    for file in trace.files:
        details[file.frame_id].append(file_line(file))
    for decision in trace.decisions:
        details[decision.frame_id] += _decision_lines(decision)
    return details


def file_line(file: File) -> str:
    return f"{'made' if file.made_by else 'uploaded'} {file.name} ({file.size:,} bytes): sha256:{file.sha256}"


def _decision_lines(decision: Decision) -> Iterator[str]:
    what = " ".join(
        filter(None, (decision.user, "decided", decision.operation or "(no payload)", decision.target))
    )
    yield (
        what
        + ("" if decision.accepted else " (not accepted)")
        + (f": {decision.comment}" if decision.comment else "")
    )
    if decision.shown:
        shown = wire.to_json(decision.shown).decode()
        yield f"having seen {shown[:_MOST_SHOWN]}{'…' * (len(shown) > _MOST_SHOWN)}"


def mermaid(trace: Trace) -> Iterator[str]:
    """Parents are solid arrows, and references dotted."""
    nodes = {frame.frame_id: f"f{number}" for number, frame in enumerate(trace.frames, 1)}
    details = _details(trace)
    yield "flowchart TD"
    for frame in trace.frames:
        lines = (
            traces.title(frame),
            frame.frame_id,
            f"{frame.timestamp:%Y-%m-%d %H:%M:%S}Z",
            *details[frame.frame_id],
        )
        yield f'    {nodes[frame.frame_id]}["{"<br>".join(map(_as_text, lines))}"]'
        for arrow, cited in (("-->", frame.parents), ("-.->", frame.references)):
            yield from (
                f"    {nodes[each]} {arrow} {nodes[frame.frame_id]}" for each in cited if each in nodes
            )


def _as_text(text: str) -> str:
    return "".join(c if c.isalnum() or c in " .,:()_-=" else f"#{ord(c)};" for c in plain(text))
