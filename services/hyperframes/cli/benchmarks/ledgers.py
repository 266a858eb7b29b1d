"""Large ledgers, from the command to a finished report, with every total checked."""

import json
import random
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path

import psutil

from hyperframes.cli.benchmarks.figures import Report, expect
from hyperframes.cli.benchmarks.main_job import timed
from hyperframes.sdk.stack import Stack

HEADER = ("Date", "Supplier", "Expense Type", "Transaction Number", "Amount")
Row = tuple[date, str, str, str, int]
_SHEET = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_LINKS = "http://schemas.openxmlformats.org/package/2006/relationships"
_TYPES = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def _rows(count: int) -> Iterator[Row]:
    rng, days = random.Random(count), [date(2024, 1, 1) + timedelta(days=n) for n in range(366)]
    for n in range(count):
        vendor, pence = f"Supplier {rng.randrange(5000)} Ltd", rng.randint(-50_000, 5_000_000)
        yield rng.choice(days), vendor, f"Category {n % 40}", f"T{n:08}", pence


def _write_csv(path: Path, rows: Iterator[Row]) -> None:
    """Written the costly way: signs, quoted thousands and day-first dates."""
    with path.open("w", encoding="utf-8") as file:
        file.write(",".join(HEADER) + "\n")
        for day, vendor, category, number, pence in rows:
            file.write(
                f'{day.day}/{day.month}/{day.year},{vendor},{category},{number},"£{pence / 100:,.2f}"\n'
            )


def _write_xlsx(path: Path, rows: Iterator[Row]) -> None:
    """The least that makes a workbook, so that the benchmark needs no library to write one."""

    def line(number: int, cells: tuple[object, ...]) -> str:
        text = "".join(
            f'<c r="{column}{number}"><v>{cell}</v></c>'
            if isinstance(cell, float)
            else f'<c r="{column}{number}" t="inlineStr"><is><t>{cell}</t></is></c>'
            for column, cell in zip("ABCDE", cells, strict=True)
        )
        return f'<row r="{number}">{text}</row>'

    def link(kind: str, target: str) -> str:
        one = f'<Relationship Id="r1" Type="{_TYPES}/{kind}" Target="{target}"/>'
        return f'<Relationships xmlns="{_LINKS}">{one}</Relationships>'

    body = line(1, HEADER) + "".join(line(n, (*row[:-1], row[-1] / 100)) for n, row in enumerate(rows, 2))
    sheets = '<sheets><sheet name="Spend" sheetId="1" r:id="r1"/></sheets>'
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("_rels/.rels", link("officeDocument", "xl/workbook.xml"))
        book.writestr("xl/workbook.xml", f'<workbook xmlns="{_SHEET}" xmlns:r="{_TYPES}">{sheets}</workbook>')
        book.writestr("xl/_rels/workbook.xml.rels", link("worksheet", "sheet.xml"))
        book.writestr(
            "xl/sheet.xml", f'<worksheet xmlns="{_SHEET}"><sheetData>{body}</sheetData></worksheet>'
        )


@contextmanager
def _watching_memory(peaks: list[int]) -> Iterator[None]:
    """Samples the largest of the stack's processes."""
    stop, processes = threading.Event(), psutil.Process().children(recursive=True)

    def watch() -> None:
        while not stop.wait(0.05):
            peaks.append(max(process.memory_info().rss for process in processes if process.is_running()))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()


def _run(stack: Stack, name: str, count: int) -> tuple[float, float]:
    """The seconds taken and the peak megabytes."""
    path, peaks = stack.project / name, [0]
    (_write_xlsx if path.suffix == ".xlsx" else _write_csv)(path, _rows(count))
    with _watching_memory(peaks):
        seconds = timed(
            stack, "run", "campaign-report", f"--file=ledger={path}", "--input", '{"currency": "GBP"}'
        )
    spend = json.loads((stack.project / "out" / "summary.json").read_text())["spend"]
    pounds, pence = divmod(sum(row[-1] for row in _rows(count)), 100)
    expect((spend["rows"], spend["total"]), (count, f"{pounds}.{pence:02}"), f"the total of {name}")
    return seconds, max(peaks) / 1e6


def measure(report: Report) -> None:
    with tempfile.TemporaryDirectory(prefix="hyperframes-bench-") as folder, Stack(Path(folder)) as stack:
        _run(stack, "warm.csv", 1000)
        report("100,000-row XLSX to a report", _run(stack, "ledger.xlsx", 100_000)[0], "s", "< 3")
        tenth, _ = _run(stack, "tenth.csv", 100_000)
        seconds, megabytes = _run(stack, "million.csv", 1_000_000)
        report("100,000-row CSV to a report", tenth, "s")
        report("1,000,000-row CSV to a report", seconds, "s", "< 5")
        report("1,000,000-row CSV, peak of the largest process", megabytes, "MB", "< 1000")
        report("ten times the rows takes", seconds / tenth, "times as long", "< 11")
        if report.large:
            report("10,000,000-row CSV to a report", _run(stack, "ten.csv", 10_000_000)[0], "s", "< 50")
