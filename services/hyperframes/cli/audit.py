"""`trace`, `evidence`, `trust`, `verify`, `audit` and `forget`."""

import json
import sys
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer
from msgspec import Struct

from hyperframes.cli import drawing
from hyperframes.cli.connection import Connection, connect, part
from hyperframes.cli.display import Json, plain, print_json, say, table
from hyperframes.protocol import api, checkpoints, names, traces, wire
from hyperframes.protocol.audits import AuditPlan, AuditStretch, Finding, Forget, Forgotten
from hyperframes.protocol.errors import RejectedError, SetupError
from hyperframes.protocol.frames import Frame
from hyperframes.protocol.keys import Keyring
from hyperframes.protocol.traces import SourceLines, Trace
from hyperframes.sdk.settings import Settings

if TYPE_CHECKING:
    from hyperframes.protocol.evidence_checks import Verdict

_MOST_REPORT_BYTES = 2 * 1024**3
_REFUSALS = ("frame_refused", "access_denied")

Subject = Annotated[str, typer.Argument(metavar="ID", help="A frame id, a run id, or a report's PDF.")]


class Audit(Struct):
    ok: bool = False
    frames: int = 0
    erased: int = 0
    checkpoints: int = 0
    findings: list[Finding] = []


class _Found(Struct):
    frames: list[Frame]


def trace(
    subject: Subject,
    vendor: Annotated[
        str | None, typer.Option(help="Show the source lines behind this vendor's total.")
    ] = None,
    category: Annotated[str | None, typer.Option(help="Or behind this category's.")] = None,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid chart.")] = False,
    as_json: Json = False,
) -> None:
    """Show the lineage of a run, or what led to a frame and what came of it."""
    path = f"/v1/traces/{part(_id_of(subject))}"
    with connect() as gateway:
        if vendor is None and category is None:
            found = gateway.content(path)
        else:
            # The report words a missing name so, and an empty parameter would be dropped.
            named = {"vendor": vendor, "category": category}
            found = gateway.content(
                f"{path}/lines", **{k: v or "(none)" for k, v in named.items() if v is not None}
            )
    if as_json:
        print_json(msgspec.Raw(found))
    elif vendor is not None or category is not None:
        _show_lines(api.decode_answer(found, SourceLines))
    else:
        whole = api.decode_answer(found, Trace)
        print("\n".join(drawing.mermaid(whole) if mermaid else drawing.tree(whole)))
        hashes = {step.data_hash for steps in whole.steps.values() for step in steps}
        if (report := _report_at(subject)) and f"sha256:{sha256(_read(report)).hexdigest()}" not in hashes:
            say(f"Beware: {report} names this frame, but it is not the very file that the run made.")
        if whole.withheld:
            say("Your role does not show payloads, so files and what was decided are left out.")


def _report_at(subject: str) -> Path | None:
    path = Path(subject.strip())
    return path if path.suffix.lower() == ".pdf" or (len(subject) < 255 and path.is_file()) else None


def _id_of(subject: str) -> str:
    if (path := _report_at(subject)) is None:
        # An id copied from a PDF may have been broken across lines.
        return "".join(subject.split())
    if found := traces.id_printed_in(_read(path)):
        return found
    raise RejectedError(
        f"{path} is not a report's PDF; give that, or the frame id that is printed in the report",
        code="bad_id",
    )


def _read(path: Path) -> bytes:
    if path.stat().st_size > _MOST_REPORT_BYTES:
        raise RejectedError(
            f"{path} is over the limit of {_MOST_REPORT_BYTES:,} bytes", code="oversized_file"
        )
    return path.read_bytes()


def _text(path: Path) -> str:
    """JSON may be in any of Unicode's encodings, and some shells redirect it as UTF-16."""
    data = _read(path)
    return data.decode(json.detect_encoding(data), errors="replace")


def _show_lines(found: SourceLines) -> None:
    def remarks(line: dict[str, str]) -> Iterable[str]:
        if line["status"] == "repeat":
            yield "REPEAT, counted"
        elif line["status"] != "counted":
            yield f"{line['status'].upper()}: {line['reason']} {line['unread_text']}".strip()
        if line["rate"]:
            yield f"CONVERTED from {line['original_amount']} {line['original_currency']} at {line['rate']}"
        if line["original_vendor"]:
            yield f"written as {line['original_vendor']}"

    width = max(len(line["amount"]) for line in found.lines)
    rows = [
        (
            f"{line['sheet']} {line['line']}".strip(),
            *(line[column] for column in ("date", "id", "vendor", "category")),
            line["amount"].rjust(width),
            "; ".join(remarks(line)),
        )
        for line in found.lines
    ]
    table(("LINE", "DATE", "ID", "VENDOR", "CATEGORY", "AMOUNT".rjust(width), ""), rows)
    counted = sum(line["status"] in ("counted", "repeat") for line in found.lines)
    print(
        f"\n{plain(found.name)}: {found.total} {plain(found.currency)} from {counted:,} of {len(rows):,} lines"
    )
    for source in found.sources:
        print(plain(drawing.file_line(source)))


def evidence(
    subject: Subject,
    out: Annotated[Path, typer.Option(metavar="FILE.zip", dir_okay=False, help="Where to write the pack.")],
    payloads: Annotated[bool, typer.Option(help="Without payloads, the pack still verifies.")] = True,
    sources: Annotated[bool, typer.Option("--sources", help="Include the uploaded files.")] = False,
    as_json: Json = False,
) -> None:
    """Write the evidence pack of a run: one zip that `verify` checks offline."""
    identifier = _id_of(subject)
    if out.suffix.lower() != ".zip" and out.is_file() and out.stat().st_size:
        raise RejectedError(f"the pack would overwrite {out}; give --out a name that ends in .zip")
    with connect() as gateway:
        out.parent.mkdir(parents=True, exist_ok=True)
        gateway.save(f"/v1/evidence/{part(identifier)}", out, payloads=int(payloads), sources=int(sources))
    say(
        f"Wrote {out}. Check it with `hyperframes verify {out} --trust FILE`; `hyperframes trust` writes that file."
    )
    if as_json:
        print_json({"subject": identifier, "path": str(out)})


def trust(
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="By default it is printed.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write the trust root: every public key and when it was good. Hand it over apart from any pack."""
    settings = Settings.of(names.LOCAL)
    if settings.get("URL"):
        with connect() as gateway:
            keyring = Keyring.parse(gateway.content("/v1/trust"))
    elif settings.trust_file.exists():
        keyring = Keyring.parse(settings.trust_file.read_bytes())
    else:
        raise SetupError(
            "this folder has no keys; go to the project's folder, or set HYPERFRAMES_URL", code="no_trust"
        )
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(keyring.dump())
        say(f"Wrote {len(keyring.keys)} public keys to {out}.")
    if as_json or not out:
        print_json(msgspec.Raw(keyring.dump()))


def verify(
    pack: Annotated[Path, typer.Argument(metavar="FILE.zip", help="An evidence pack.")],
    trust: Annotated[Path, typer.Option(metavar="FILE", help="The trust root, from `hyperframes trust`.")],
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check that the run made this file.")
    ] = None,
    also: Annotated[Path | None, typer.Argument(metavar="[REPORT]", help="The same as --report.")] = None,
    as_json: Json = False,
) -> None:
    """Check an evidence pack with no server or network. Exits with 1 if anything is wrong."""
    from hyperframes.protocol.evidence_checks import verify_pack

    keyring, report = Keyring.parse(_text(trust).encode()), report or also
    with pack.open("rb") as file:
        verdict = verify_pack(file, keyring, report=_read(report) if report else None)
    _conclude(verdict, _passed(verdict, report), as_json)


def _passed(verdict: Verdict, report: Path | None) -> Iterable[str]:
    yield (
        f"OK: the evidence for {verdict.subject} is whole and genuine: {verdict.frames:,} frames, "
        f"{verdict.payloads:,} with payloads, under {verdict.checkpoints:,} checkpoint(s)."
    )
    if made := verdict.report:
        yield f"OK: {report} has the very bytes of {made.name}, which {made.made_by} made in {made.frame_id}."


def _conclude(outcome: Verdict | Audit, passed: Iterable[str], as_json: bool) -> None:
    if as_json:
        print_json(outcome)
    else:
        failed = (f"FAILED: {each.place}: {each.message} [{each.code}]" for each in outcome.findings)
        print("\n".join(map(plain, passed if outcome.ok else failed)))
    if not outcome.ok:
        raise typer.Exit(1)


def audit(
    export: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Also save the checkpoints, to keep elsewhere."),
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also check that these saved checkpoints still stand.")
    ] = None,
    refusals: Annotated[
        bool, typer.Option("--refusals", help="List refused frames and denied reads instead.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check every frame of the ledger against its signatures and checkpoints. Exits with 1 if any is wrong."""
    saved = _saved_checkpoints(against) if against else []
    with connect() as gateway:
        if refusals:
            return _show_refusals(gateway, as_json)
        outcome = check_ledger(gateway)
        current = gateway.content("/v1/ledger/checkpoints") if export or against else b""
    outcome.findings += _gone(saved, current)
    outcome.ok = not outcome.findings
    # The file may be last month's export, which is the proof of what went wrong.
    if export and (outcome.ok or not export.exists()):
        export.write_bytes(current)
        say(f"Wrote the checkpoints to {export}. Keep it where this system's operators cannot change it.")
    passed = (
        f"OK: {outcome.frames:,} frames ({outcome.erased:,} erased) match their signatures "
        f"and {outcome.checkpoints:,} checkpoints."
    )
    return _conclude(outcome, [passed], as_json)


def check_ledger(gateway: Connection) -> Audit:
    from rich.console import Console
    from rich.progress import Progress

    plan = gateway.get("/v1/ledger/audit", AuditPlan)
    outcome = Audit()
    with Progress(console=Console(stderr=True)) as progress:
        bar = progress.add_task("Checking the ledger", total=sum(plan.ends))
        for partition, end in enumerate(plan.ends):
            cursor: int | None = 0
            while cursor is not None:
                stretch = gateway.get(
                    "/v1/ledger/audit/stretch", AuditStretch, partition=partition, end=end, cursor=cursor
                )
                outcome.frames += stretch.frames
                outcome.erased += stretch.erased
                outcome.checkpoints += stretch.checkpoints
                outcome.findings += stretch.findings
                cursor = stretch.cursor
                progress.update(bar, completed=sum(plan.ends[:partition]) + min(stretch.reached, end))
    return outcome


def _saved_checkpoints(path: Path) -> list[checkpoints.SignedCheckpoint]:
    lines = [line for line in _text(path).splitlines() if line.strip()]
    try:
        saved = [wire.parse(checkpoints.SIGNED, line.encode(), "checkpoint") for line in lines]
    except RejectedError:
        saved = []
    if not saved:
        raise RejectedError(f"{path} holds no checkpoints; give a file from `hyperframes audit --export`")
    return saved


def _gone(saved: list[checkpoints.SignedCheckpoint], current: bytes) -> Iterable[Finding]:
    """For each partition, the first saved checkpoint that the ledger no longer has."""
    standing = {checkpoints.SIGNED.decode(line).body for line in current.splitlines()}
    lost = (signed.unchecked() for signed in reversed(saved) if signed.body not in standing)
    for body in {body.partition: body for body in lost}.values():
        place = f"{names.stream(body.partition)} from message {body.first_sequence}"
        message = f"saved checkpoint {body.number} has gone: the ledger was cut back, rewritten or restored"
        yield Finding("checkpoint_replaced", place, message)


def _show_refusals(gateway: Connection, as_json: bool) -> None:
    found = [
        f
        for skill in _REFUSALS
        for f in gateway.get("/v1/ledger", _Found, skill=skill, kind="note", limit=200).frames
    ]
    found.sort(key=lambda frame: frame.timestamp, reverse=True)
    if as_json:
        return print_json({"frames": found})
    rows: list[tuple[Any, ...]] = []
    for frame in found:
        facts = {key: value for key, value in frame.metadata.items() if value}
        by, code = facts.pop("by", ""), facts.pop("code", "")
        details = " ".join(f"{key}={value}" for key, value in facts.items())
        rows.append((f"{frame.timestamp:%Y-%m-%d %H:%M:%S}Z", frame.sender, by, code, details))
    return table(("TIME", "REFUSED BY", "FROM", "CODE", "DETAILS"), rows)


def forget(
    context: Annotated[
        str,
        typer.Argument(
            metavar="CONTEXT", help="A context id, or the id of a run or frame in it, or its report's PDF."
        ),
    ],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, even in a terminal.")] = False,
    as_json: Json = False,
) -> None:
    """Erase a context's payloads, artifacts, memory, caches and run data for good. Its chain stays verifiable."""
    if not yes and sys.stdin.isatty():
        typer.confirm(f"Erase the data of {plain(context)} for good?", abort=True, err=True)
    with connect() as gateway:
        done = gateway.post("/v1/erasures", Forget(_id_of(context)), Forgotten)
    if as_json:
        return print_json(done)
    print(f"Erased the data of {done.context_id}: {done.frames:,} frames, {done.artifacts:,} artifacts.")
    print(f"The signed record is {done.record}.")
    for upload in done.shared_uploads:
        print(f"Kept the upload {upload}: another context uses it, and it goes when that one is forgotten.")
    return None
