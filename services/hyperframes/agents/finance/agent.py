"""The finance agent's one skill: gathers the files, has them analysed, and records where they came from."""

import tempfile
import time
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from hyperframes.agents.finance.analysis import analyse_files
from hyperframes.agents.finance.periods import parse_period, previous_period
from hyperframes.agents.finance.reading.ledger import Upload
from hyperframes.agents.finance.request import Layout, Request
from hyperframes.agents.finance.sources.config import choose_source, is_sandbox
from hyperframes.agents.finance.sources.fetch import fetch
from hyperframes.agents.finance.sources.query import Query
from hyperframes.agents.finance.summary import FileRole, Period, Summary
from hyperframes.agents.finance.tables.grid import MAX_TEXT_BYTES, check_bytes
from hyperframes.sdk import Agent, Artifact, BadInputError, Context, SkillError

FILES: tuple[FileRole, ...] = ("ledger", "previous_ledger", "orders")

agent = Agent("finance-agent")


class Result(BaseModel):
    summary: Summary
    rows: Artifact


@agent.on_start
def warm_up() -> None:
    """The first file read pays for the encoding models and for compiling the vocabulary."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ledger.csv")
        path.write_text("Date,Vendor,Amount\n2024-01-31,Café,£1.50\n", encoding="cp1252")
        upload = Upload(role="ledger", path=path, name=path.name, sha256="")
        analyse_files(Request(currency="GBP"), [upload], None, Path(folder, "data.csv"))


@agent.skill
def analyse(request: Request, ctx: Context) -> Result:
    """Read a ledger, and optionally orders and an earlier ledger, and answer with exact figures."""
    if request.ledger and request.source:
        raise BadInputError("both a ledger file and a `source` were given. Leave one out.")
    period = _period(request, ctx.frame.anchor_timestamp)
    started = time.monotonic()
    uploads: list[Upload] = []
    sandbox = False
    if request.ledger is None:
        request, uploads = _from_source(request, period, ctx)
        sandbox = is_sandbox(Path(), request.source or "")
    for role in FILES:
        if artifact := getattr(request, role):
            check_bytes(artifact.size, MAX_TEXT_BYTES, f"{role} {artifact.name!r}")
            path = ctx.wait(ctx.artifacts.download(artifact))
            uploads.append(Upload(role=role, path=path, name=artifact.name, sha256=artifact.sha256))
    ctx.set_metadata("source_latency_ms", round((time.monotonic() - started) * 1000))
    for upload in uploads:
        ctx.add_step("source_fetch", sha256=upload.sha256)

    ctx.progress("Reading the ledger")
    record = ctx.scratch / "data.csv"
    analysis = analyse_files(request, uploads, period, record)
    summary = analysis.summary
    summary.test_data |= sandbox
    for file in summary.files:
        if file.unreadable:  # A low score stops the report, which would otherwise be the first to list them.
            lines = ", ".join(f"line {row.line} ({row.reason})" for row in file.unreadable[:10])
            ctx.progress(f"{file.unreadable_rows} row(s) of the {file.role} cannot be read: {lines}")
    if analysis.rates:
        ctx.add_step("currency_convert", data=analysis.rates)
    access = {"roles": ["admin"], "agents": ["distribution-agent"]}
    rows = ctx.wait(ctx.artifacts.put(record, name="data.csv", media_type="text/csv", **access))
    ctx.add_step("validate_rows", sha256=rows.sha256)
    ctx.set_metadata("data_quality_score", summary.quality_score)
    ctx.set_metadata("validation_passed", not any(file.unreadable_rows for file in summary.files))
    return Result(summary=summary, rows=rows)


def _period(request: Request, anchor: datetime) -> Period | None:
    """A scheduled time keeps its own zone: the first of the month in Shanghai is the last in UTC."""
    return parse_period(request.period, (request.scheduled_time or anchor).date()) if request.period else None


def _from_source(request: Request, period: Period | None, ctx: Context) -> tuple[Request, list[Upload]]:
    """The fetched files, and the request with the source's name and layout filled in."""
    name, source = choose_source(Path(), request.source, test=request.is_test, roles=tuple(ctx.user.roles))
    ctx.progress("Fetching the ledger")

    def fetched(role: FileRole, wanted: Period | None) -> Upload:
        query = Query(source=name, period=wanted, campaign_id=request.campaign_id)
        return fetch(source, query, role, project=Path(), scratch=ctx.scratch)

    uploads = [fetched("ledger", period)]
    if request.compare and period and not request.previous_ledger:
        try:
            uploads.append(fetched("previous_ledger", previous_period(period)))
        except SkillError as error:  # The first month has none before it; the report says so.
            if error.code != "source_empty":
                raise
    layout = {field: getattr(request, field) or getattr(source, field) for field in Layout.model_fields}
    layout["columns"] = source.columns | request.columns
    return request.model_copy(update=layout | {"source": name}), uploads
