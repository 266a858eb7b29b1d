"""Fetches one period's ledger from a source into a file."""

import glob
import hashlib
import shutil
from pathlib import Path

from hyperframes.agents.finance.reading.ledger import Upload
from hyperframes.agents.finance.sources.config import FileSource, HttpSource, SoapSource, Source
from hyperframes.agents.finance.sources.query import Query
from hyperframes.agents.finance.summary import FileRole
from hyperframes.agents.finance.tables.grid import MAX_TEXT_BYTES, check_bytes


def fetch(source: Source, query: Query, role: FileRole, *, project: Path, scratch: Path) -> Upload:
    path, name = scratch / role, query.source
    # Each client library loads only for a run that uses it.
    if isinstance(source, FileSource):
        found = _matching_file(source, query, project)
        # A copy, so that the bytes that are hashed are the bytes that are read.
        shutil.copyfile(found, path)
        name = found.name
    elif isinstance(source, HttpSource):
        from hyperframes.agents.finance.sources.web import http_records

        query.save(http_records(source, query), path)
    elif isinstance(source, SoapSource):
        from hyperframes.agents.finance.sources.soap import soap_records

        query.save(soap_records(source, query), path)
    else:
        from hyperframes.agents.finance.sources.sql import sql_records

        query.save(sql_records(source, query), path)
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    return Upload(role=role, path=path, name=name, sha256=digest)


def _matching_file(source: FileSource, query: Query, project: Path) -> Path:
    def one_name(text: str) -> str:
        if "/" in text or "\\" in text or "\0" in text or text.startswith("."):
            raise query.error("invalid", "cannot use this campaign_id in a file name.")
        return glob.escape(text)

    pattern: str = query.fill(source.path, one_name)
    names = glob.glob(pattern, root_dir=project)  # noqa: PTH207 - Path.glob refuses an absolute pattern.
    # `2024.*` must not pick up `2024..2025.csv`, nor any pattern the lock file of an open workbook.
    paths = [project / name for name in sorted(names)]
    files = [path for path in paths if path.is_file() and not path.name.startswith("~$")]
    files = [path for path in files if path.name.count("..") <= pattern.count("..")]
    if len(files) > 1:
        found = ", ".join(path.name for path in files[:10])
        raise query.error("ambiguous", f"has several files for {pattern}: {found}. Leave one, then retry.")
    if not files or not files[0].stat().st_size:
        raise query.empty(f"has no file with content at {pattern}")
    check_bytes(files[0].stat().st_size, MAX_TEXT_BYTES, files[0].name)
    return files[0]
