"""A SQL query, with bound parameters, in a transaction that is never committed."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from hyperframes.agents.finance.sources.config import SqlSource
from hyperframes.agents.finance.sources.query import PLACEHOLDER, Query
from hyperframes.sdk import SkillError

BATCH_ROWS = 10_000


def sql_records(source: SqlSource, query: Query) -> Iterator[dict[str, Any]]:
    statement = sqlalchemy.text(source.query)
    names = list(statement.compile().params)
    if PLACEHOLDER.search(source.query) or not all(PLACEHOLDER.fullmatch(f"{{{name}}}") for name in names):
        raise query.error("invalid", "may use only :period, :start, :end, :year, :month and :campaign_id.")
    parameters = {name: query.value(name) for name in names}
    try:
        with _engine(source, query).connect() as connection:
            if connection.dialect.name == "postgresql":
                connection.exec_driver_sql("SET TRANSACTION READ ONLY")
                connection.exec_driver_sql(
                    f"SET LOCAL statement_timeout = {source.timeout_seconds * 1000:.0f}"
                )
            result = connection.execution_options(yield_per=BATCH_ROWS).execute(statement, parameters)
            keys = list(result.keys())
            if len(set(keys)) < len(keys):
                raise query.error("invalid", "returns two columns of one name. Give each its own with AS.")
            for row in result:
                yield dict(zip(keys, row, strict=True))
    except SQLAlchemyError as error:
        raise _explained(error, query) from None


def _engine(source: SqlSource, query: Query) -> sqlalchemy.Engine:
    try:
        url = sqlalchemy.make_url(source.url).set(password=source.password)
        arguments = {}
        if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
            url = url.set(drivername="postgresql+psycopg")
            arguments["connect_timeout"] = max(2, round(source.timeout_seconds))
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=arguments)
    except ImportError as error:
        raise query.error("invalid", f"needs the database driver {error.name}. Install it.") from None
    except ArgumentError, ValueError:
        raise query.error("invalid", "needs a `url` such as postgresql://user@host/database.") from None


def _explained(error: SQLAlchemyError, query: Query) -> SkillError:
    """A driver's text may quote the address or a row, so only what it says of the query is passed on."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    state, text = getattr(cause, "sqlstate", None) or "", str(cause)
    if state.startswith("53") or "too many" in text:
        return query.error("throttled", "has no connection or resources to spare. Try again later.")
    if state.startswith("28") or "authentication failed" in text:
        return query.error("denied", "refused the credentials. Check them.")
    if state.startswith(("42", "25")) or text.startswith("no such"):
        return query.error(
            "invalid", f"refused the query: {text.splitlines()[0][:200]}. Correct it in sources.yaml."
        )
    if isinstance(error, sqlalchemy.exc.OperationalError):
        return query.error("unavailable", f"could not be reached, or timed out ({type(cause).__name__}).")
    return query.error(
        "invalid", f"could not run the query ({type(cause).__name__}). Correct it in sources.yaml."
    )
