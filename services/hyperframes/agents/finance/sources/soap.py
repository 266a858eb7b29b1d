"""One SOAP operation, through the optional zeep."""

import re
from importlib import import_module
from typing import Any

from hyperframes.agents.finance.sources.config import SoapSource
from hyperframes.agents.finance.sources.query import Query, records_in


def soap_records(source: SoapSource, query: Query) -> list[Any]:
    try:
        zeep = import_module("zeep")
    except ImportError:
        raise query.error("invalid", "needs SOAP support. Install hyperframes-runtime[soap].") from None
    arguments = query.fill(source.arguments)
    transport = zeep.Transport(timeout=source.timeout_seconds, operation_timeout=source.timeout_seconds)
    transport.session.headers.update(source.headers)
    transport.session.auth = (source.username, source.password) if source.username else None

    def refuse_statuses(response: Any, **_: Any) -> None:
        if response.status_code >= 400 and response.status_code != 500:  # A fault travels in a 500.
            raise query.http_error(response.status_code)

    transport.session.hooks["response"].append(refuse_statuses)
    try:
        with zeep.Client(source.wsdl, transport=transport) as client:
            answer = zeep.helpers.serialize_object(client.service[source.operation](**arguments), dict)
    except zeep.exceptions.Fault as fault:
        if re.search(r"(?i)throttl|limit|too many|busy|quota", f"{fault.code} {fault.message}"):
            raise query.error("throttled", "says that it is limiting requests. Try again later.") from None
        raise query.error(
            "invalid", f"answered with the fault {str(fault.code)[:80]}. Check its own log."
        ) from None
    except (zeep.exceptions.TransportError, OSError) as error:
        raise query.error("unavailable", f"could not be reached ({type(error).__name__}).") from None
    except zeep.exceptions.Error, AttributeError, TypeError, ValueError:
        raise query.error("invalid", "does not fit its WSDL. Check `operation` and `arguments`.") from None
    return [] if answer is None else records_in(answer, source.records, query)
