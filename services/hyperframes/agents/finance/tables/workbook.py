"""Excel workbooks."""

import re
import zipfile
from dataclasses import replace
from pathlib import Path

import fastexcel
import polars as pl

from hyperframes.agents.finance.tables.grid import MAX_UNPACKED_BYTES, Grid, check_bytes, check_size, tidy
from hyperframes.sdk import BadInputError

MAX_PACKING_RATIO = 200
MAX_SHEET_CELLS = 40_000_000
FAR_CELL = re.compile(rb' r="([A-Z]{2,3})[0-9]+"[^>/]*>')
STYLED_CELL = re.compile(rb' r="([A-Z]{1,3})[0-9]+" s="([0-9]+)"[^>/]*>')
FORMAT_SIGN = re.compile(r"[£€¥₹]|(?<!\[)\$|(?<=\[\$)[A-Z]{3}")
FILLED_ROW = re.compile(rb'(?s:.*) r="[A-Z]{1,3}([0-9]+)"[^>/]*>')


def read_workbook(path: Path) -> list[Grid]:
    try:
        signs: tuple[str, ...] = ()
        if zipfile.is_zipfile(path):
            _check_archive(path)
            signs = _mixed_format_signs(path)
        # Given bytes, the reader goes by content; given a path, by an extension that may be wrong.
        book = fastexcel.read_excel(path.read_bytes())
        sheets = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names
        )
        return [replace(_grid(sheet), format_signs=signs) for sheet in sheets if sheet.width]
    except (fastexcel.FastExcelError, zipfile.BadZipFile, RuntimeError, EOFError, OSError) as error:
        raise BadInputError(
            "it is not a workbook that can be opened: it is damaged, protected by a password, or another "
            "kind of archive. Save it again as XLSX or CSV."
        ) from error


def _grid(sheet: fastexcel.ExcelSheet) -> Grid:
    cells = sheet.to_polars()
    check_size(*cells.shape)
    rows = tidy(cells, line=pl.int_range(1, pl.len() + 1), fields=pl.lit(0))
    # A spreadsheet keeps 15 digits; any beyond them are the noise of binary floating point.
    cell = pl.col(rows.columns[2:])
    exact = cell.cast(pl.Float64, strict=False).round_sig_figs(15).cast(pl.String)
    rows = rows.with_columns(pl.when(cell.str.contains(r"^-?\d{7,}\.\d{7,}$")).then(exact).otherwise(cell))
    return Grid(name=sheet.name, rows=rows, typed=True, hidden=sheet.visible != "visible")


def _mixed_format_signs(path: Path) -> tuple[str, ...]:
    """The reader drops number formats, which may be all that says that a column mixes currencies."""
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        styles = archive.read("xl/styles.xml").decode(errors="replace") if "xl/styles.xml" in names else ""
        codes = re.findall(r'<numFmt numFmtId="(\d+)" formatCode="([^"]*)"', styles)
        shown = {number: sign[0] for number, code in codes if (sign := FORMAT_SIGN.search(code))}
        if len(set(shown.values())) < 2:
            return ()
        formats = re.findall(r'<xf [^>]*?numFmtId="(\d+)"', styles.partition("<cellXfs")[2])
        by_style = {
            str(style).encode(): shown[number] for style, number in enumerate(formats) if number in shown
        }
        for name in (name for name in names if "worksheets/" in name):
            used = {cell.groups() for cell in STYLED_CELL.finditer(archive.read(name))}
            for column in {column for column, _ in used}:
                signs = {by_style[style] for place, style in used if place == column and style in by_style}
                if len(signs) > 1:
                    return tuple(sorted(signs))
    return ()


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        check_bytes(unpacked, MAX_UNPACKED_BYTES, "unpacked, the workbook")
        if unpacked > max(1 << 24, MAX_PACKING_RATIO * path.stat().st_size):
            raise BadInputError(
                f"it unpacks to {unpacked >> 20:,} MB, over {MAX_PACKING_RATIO} times its size, as a "
                "decompression bomb does. Save it as CSV."
            )
        for member in archive.infolist():
            if member.filename.endswith(".xml"):
                _check_extent(archive, member)


def _check_extent(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    """The reader allocates a sheet's whole rectangle, so one stray cell far away could exhaust memory.

    Reading to the end also proves, by its checksum, that the member is no larger than it claims.
    """
    columns, rows, tail = 26, 0, b""
    with archive.open(member) as stream:
        while chunk := stream.read(1 << 22):
            text, tail = tail + chunk, chunk[-200:]
            for letters in set(FAR_CELL.findall(text)):
                columns = max(columns, sum((c - 64) * 26**n for n, c in enumerate(reversed(letters))))
            if last := FILLED_ROW.match(text):
                rows = max(rows, int(last[1]))
    if rows * columns > MAX_SHEET_CELLS:
        raise BadInputError(
            f"a sheet reaches to row {rows:,} and column {columns:,}, and the limit is {MAX_SHEET_CELLS:,} "
            "cells. Delete stray cells outside the table, or save it as CSV."
        )
