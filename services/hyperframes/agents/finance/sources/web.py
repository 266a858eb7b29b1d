"""A paged HTTP JSON API. The answer is every page or an error, never some of them."""

import time
from collections.abc import Iterator
from decimal import Decimal
from hashlib import sha256
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from hyperframes.agents.finance.sources.config import HttpSource
from hyperframes.agents.finance.sources.query import Query, at_path, records_in
from hyperframes.agents.finance.tables.grid import check_bytes

MAX_PAGE_BYTES = 1 << 27
MAX_PAUSE_SECONDS = 10
ATTEMPTS = 3
WRAPPERS = ("", "meta.", "links.", "paging.", "pagination.")
NEXT_KEYS = ("next", "next_url", "nextLink", "@odata.nextLink")
MORE_KEYS = (*NEXT_KEYS, "has_more", "hasMore", "next_cursor", "nextCursor", "next_page", "nextPageToken")
TOTAL_KEYS = ("total_count", "totalCount", "@odata.count")


def http_records(source: HttpSource, query: Query) -> Iterator[Any]:
    paging = source.paging
    auth = (source.username, source.password) if source.username else None
    seen: set[bytes] = set()
    count, total = 0, None
    try:
        first = httpx.URL(query.fill(source.url, lambda text: quote(text, safe="")))
        first = first.copy_merge_params(query.fill(source.params))
        url: httpx.URL | None = _numbered(source, first, 0, 0) or first
        with httpx.Client(headers=source.headers, auth=auth, timeout=source.timeout_seconds) as client:
            while url:
                response, answer = _get(client, url, query)
                records = records_in(answer, source.records, query)
                digest = sha256(repr(records).encode()).digest()
                if (records and digest in seen) or len(seen) >= paging.max_pages:
                    raise query.error(
                        "invalid", "repeats a page or never ends. Check `paging` in sources.yaml."
                    )
                seen.add(digest if records else bytes(len(seen)))
                yield from records
                count += len(records)
                stated = at_path(answer, paging.total) if paging.total else _find(answer, TOTAL_KEYS)
                total = int(stated) if str(stated).isdigit() else total
                more = records and count != total and _numbered(source, first, len(seen), count)
                url = more or _linked(source, first, url, response, answer, count, query)
    except httpx.TransportError as error:  # Its text may hold the address, and the address a secret.
        raise query.error("unavailable", f"could not be reached ({type(error).__name__}).") from None
    except httpx.InvalidURL, httpx.DecodingError:
        raise query.error("invalid", "has an invalid address, or sent a damaged answer.") from None
    if total is not None and total != count:
        raise query.error(
            "incomplete", f"announced {total} rows but sent {count}. Check `paging`, then retry."
        )


def _get(client: httpx.Client, url: httpx.URL, query: Query) -> tuple[httpx.Response, Any]:
    """A short Retry-After is waited out here, so that a long export need not start again."""
    for attempt in range(1, ATTEMPTS + 1):
        with client.stream("GET", url) as response:
            body = bytearray()
            for chunk in response.iter_bytes():
                body += chunk
                check_bytes(len(body), MAX_PAGE_BYTES, f"a page of source {query.source!r}")
        pause = response.headers.get("retry-after", "")
        patient = attempt < ATTEMPTS and pause.isdigit() and int(pause) <= MAX_PAUSE_SECONDS
        if response.status_code not in (429, 503) or not patient:
            break
        time.sleep(int(pause))
    if not response.is_success:
        raise query.http_error(response.status_code)
    if not body.strip():
        raise query.error(
            "empty", "sent an empty page. That is not taken as zero spend: check it, then retry."
        )
    try:
        return response, msgspec.json.Decoder(float_hook=Decimal).decode(body)
    except msgspec.DecodeError, RecursionError:
        raise query.error("invalid", "answered with something other than JSON. Check its address.") from None


def _find(answer: Any, keys: tuple[str, ...]) -> Any:
    return next(filter(None, (at_path(answer, wrapper + key) for wrapper in WRAPPERS for key in keys)), None)


def _numbered(source: HttpSource, first: httpx.URL, pages: int, rows: int) -> httpx.URL | None:
    paging = source.paging
    if paging.page_param:
        return first.copy_set_param(paging.page_param, paging.first_page + pages)
    return first.copy_set_param(paging.offset_param, rows) if paging.offset_param else None


def _linked(
    source: HttpSource,
    first: httpx.URL,
    url: httpx.URL,
    response: httpx.Response,
    answer: Any,
    count: int,
    query: Query,
) -> httpx.URL | None:
    paging = source.paging
    if paging.page_param or paging.offset_param:
        return None
    if paging.cursor and (cursor := at_path(answer, paging.cursor)):
        return first.copy_set_param(paging.cursor_param, str(cursor))
    link = at_path(answer, paging.next) if paging.next else _find(answer, NEXT_KEYS)
    link = link or response.links.get("next", {}).get("url")
    if isinstance(link, str) and (paging.next or "/" in link or "?" in link):
        following = url.join(link)
        if (following.scheme, following.netloc) != (first.scheme, first.netloc):
            raise query.error("invalid", "links its next page to another host, which gets no credentials.")
        return following
    # A bare `total` may be money, but a whole number above the rows received is too likely a count.
    if not paging.total and isinstance(stated := _find(answer, ("total",)), int) and stated > count:
        raise query.error(
            "incomplete",
            f'states a total of {stated} but sent {count} rows. Set `paging.total` to the count\'s path, or to "none".',
        )
    pages, page = (
        _find(answer, ("total_pages", "totalPages", "pages")),
        _find(answer, ("page", "current_page")),
    )
    if _find(answer, MORE_KEYS) or (
        isinstance(pages, int) and pages > (page if isinstance(page, int) else 1)
    ):
        raise query.error("incomplete", "has more pages, but `paging` in sources.yaml does not lead to them.")
    return None
