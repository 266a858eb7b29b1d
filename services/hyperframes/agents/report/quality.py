"""The sections that say how far the figures can be trusted: what the checks found, and how files were read."""

from hyperframes.agents.report.document import Block, Column, Fact, Facts, Note, Notes, Row, Section, Table
from hyperframes.agents.report.inputs import FileReading, Finance, FinanceNote
from hyperframes.agents.report.wording import Wording, number, percent


def finding(note: FinanceNote, say: Wording) -> Note:
    params = {**note.params, "rates": say.known(f"rates.{note.params.get('rates')}", otherwise="")}
    text = say.known(f"note.{note.code}", params, otherwise=note.message)
    return Note(_about(note.file, text, say), "warning" if note.level == "warning" else "plain")


def quality(finance: Finance, say: Wording) -> Section:
    labels = ["table.rows", "quality.counted", "quality.excluded", "quality.unreadable", "quality.score"]
    columns = [Column(say("quality.file")), *(Column(say(label), numeric=True) for label in labels)]
    rows = [
        Row(
            [
                _role(file.role, say),
                *map(number, (file.rows, file.counted, file.excluded, file.unreadable_rows)),
                percent(file.quality_score),
            ]
        )
        for file in finance.files
    ]
    notes = [finding(note, say) for note in finance.notes]
    notes += [note for file in finance.files for note in _unreadable(file, say)]
    notes.sort(key=lambda note: note.tone != "warning")
    blocks: list[Block] = [Table(columns, rows)] if rows else []
    blocks.append(Notes(notes or [Note(say("quality.clean"), "good")]))
    return Section(
        "quality", say("quality.title"), blocks, say("quality.caption", score=finance.quality_score)
    )


def sources(finance: Finance, frame_id: str, say: Wording) -> Section:
    closing = [Fact(say("source.configured"), finance.source)] if finance.source else []
    closing.append(Fact(say("source.audit"), f"hyperframes trace {frame_id}"))
    blocks: list[Block] = [Facts(_reading(file, say)) for file in finance.files]
    return Section("sources", say("source.title"), [*blocks, Facts(closing)])


def _reading(file: FileReading, say: Wording) -> list[Fact]:
    columns = [
        say("source.column", field=say.known(f"column.{field}", otherwise=field), header=header.strip())
        for field, header in file.columns.items()
    ]
    forms = [say.known(f"source.{file.date_order}", otherwise=file.date_order)] if file.date_order else []
    forms.append(say("source.comma" if file.decimal_mark == "," else "source.point"))
    return [
        Fact(_role(file.role, say), file.name),
        *([Fact(say("source.sheets"), say.listed(file.sheets))] if file.sheets else []),
        Fact(say("source.columns"), say.listed(columns)),
        Fact(say("source.reading"), say.listed(forms)),
        Fact("SHA-256", file.sha256),
    ]


def _unreadable(file: FileReading, say: Wording) -> list[Note]:
    texts = []
    for reason in dict.fromkeys(row.reason for row in file.unreadable):
        lines = [row.line for row in file.unreadable if row.reason == reason]
        noun = say("quality.line_one" if len(lines) == 1 else "quality.line_many")
        cause = say.known(f"reason.{reason}", otherwise=reason)
        texts.append(say("quality.lines", reason=cause, noun=noun, lines=lines))
    if more := file.unreadable_rows - len(file.unreadable):
        texts.append(say("quality.more", count=more))
    return [Note(_about(file.role, text, say), "warning") for text in texts]


def _role(role: str, say: Wording) -> str:
    return say.known(f"file.{role}", otherwise=role)


def _about(role: str, text: str, say: Wording) -> str:
    return say("form.labelled", label=_role(role, say), text=text)
