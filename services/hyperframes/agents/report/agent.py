"""The report agent. It is given summaries and never invoice rows."""

import asyncio
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, Field

from hyperframes.agents.report.compose import Occasion
from hyperframes.agents.report.edition import publish
from hyperframes.agents.report.inputs import Request
from hyperframes.sdk import Agent, Artifact, Context

agent = Agent("report-agent")

_MEDIA_TYPES = {
    "report.pdf": "application/pdf",
    "summary.json": "application/json",
    "report.md": "text/markdown",
    "report.html": "text/html",
}


class Result(BaseModel):
    files: list[Artifact] = Field(description="report.pdf, summary.json, report.md and report.html.")
    pdf: Artifact
    title: str
    headline: str = Field(description="The main figures in a sentence of plain text.")


@agent.skill
async def render(request: Request, ctx: Context) -> Result:
    """Write the report as PDF, Markdown and HTML, and its figures as JSON."""
    ctx.progress("Writing the report")
    metadata = ctx.frame.metadata
    cached_at = metadata.get("cached_at")
    occasion = Occasion(
        frame_id=ctx.reply_id,
        anchor=ctx.frame.anchor_timestamp,
        full_depth=metadata.get("report_depth") == "full",
        cached_at=datetime.fromisoformat(str(cached_at)) if cached_at else None,
    )
    edition = await asyncio.to_thread(publish, request, occasion, templates=Path.cwd() / "templates")
    files = await asyncio.gather(
        *(
            ctx.artifacts.put(edition.files[name], name=name, media_type=kind)
            for name, kind in _MEDIA_TYPES.items()
        )
    )
    ctx.add_step("report_render", sha256=files[0].sha256)
    return Result(files=files, pdf=files[0], title=edition.title, headline=edition.headline)
