"""HTTP and SOAP sources, against servers on loopback."""

import json
from urllib.parse import parse_qsl, urlsplit

import pytest

from hyperframes.sdk import SkillError

ROWS = [{"date": f"2024-06-{n + 1:02}", "vendor": {"name": f"V{n}"}, "amount": 0.1} for n in range(5)]
TOKEN = "s3cret-token"


def erp(url, **settings):
    headers = {"Authorization": "Bearer ${ERP_TOKEN}"}
    return {"erp": {"type": "http", "url": f"{url}/spend?key=${{ERP_TOKEN}}", "headers": headers} | settings}


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("ERP_TOKEN", TOKEN)


@pytest.mark.parametrize(
    ("style", "paging"),
    [
        ("header", {}),
        ("next", {}),
        ("cursor", {"cursor": "meta.next_cursor", "cursor_param": "at"}),
        ("plain", {"page_param": "page"}),
        ("plain", {"offset_param": "at"}),
    ],
)
async def test_every_page_is_read(ask, serve, style, paging):
    def answer(request):
        query = dict(parse_qsl(urlsplit(request.path).query))
        if request.headers["Authorization"] != f"Bearer {TOKEN}" or query["from"] != "2024-06-01":
            return 401, {}, ""
        at = int(query.get("at", 0)) + 2 * (int(query.get("page", 1)) - 1)
        link = f"/spend?from=2024-06-01&at={at + 2}" if at + 2 < len(ROWS) else None
        more = {"next": {"next": link}, "cursor": {"meta": {"next_cursor": link and at + 2}}}.get(style, {})
        headers = {"Link": f'<{link}>; rel="next"'} if link and style == "header" else {}
        return 200, headers, json.dumps({"data": ROWS[at : at + 2]} | more)

    summary = await ask(erp(serve(answer), params={"from": "{start}"}, paging=paging))
    assert (summary["spend"]["total"], summary["spend"]["vendors"]) == ("0.50", 5)
    assert TOKEN not in str(summary)


async def test_a_short_retry_after_is_waited_out(ask, serve):
    answers = [(200, {}, json.dumps(ROWS)), (429, {"Retry-After": "0"}, "")]
    assert (await ask(erp(serve(lambda _: answers.pop()))))["spend"]["rows"] == 5


@pytest.mark.parametrize(
    ("status", "body", "paging", "code", "retryable"),
    [
        (200, [], {}, "source_empty", False),
        (200, {"data": []}, {}, "source_empty", False),
        (429, {}, {}, "source_throttled", True),
        (200, {"data": [], "error": "Rate limit exceeded"}, {}, "source_throttled", True),
        (200, {"data": ROWS, "errors": ["shard 2 is down"]}, {}, "source_invalid", False),
        (503, {}, {}, "source_unavailable", True),
        (401, {}, {}, "source_denied", False),
        (302, {}, {}, "source_invalid", False),
        (200, {"data": ROWS, "has_more": True}, {}, "source_incomplete", False),
        (200, {"data": ROWS, "total": 9}, {}, "source_incomplete", False),
        (200, {"data": ROWS, "n": 9}, {"total": "n"}, "source_incomplete", False),
        (200, {"data": ROWS}, {"page_param": "ignored"}, "source_invalid", False),
        (200, {"data": [], "next": "/again"}, {"max_pages": 3}, "source_invalid", False),
    ],
)
async def test_a_bad_answer_is_a_structured_error_never_a_total(
    ask, serve, status, body, paging, code, retryable
):
    with pytest.raises(SkillError) as failure:
        await ask(erp(serve(lambda _: (status, {}, json.dumps(body))), paging=paging))
    assert (failure.value.code, failure.value.retryable) == (code, retryable)
    assert TOKEN not in str(failure.value)


async def test_credentials_do_not_follow_a_link_to_another_server(ask, serve):
    visits = []
    other = serve(lambda request: visits.append(request.path) or (200, {}, "[]"))
    with pytest.raises(SkillError, match="another host"):
        await ask(erp(serve(lambda _: (200, {}, json.dumps({"data": ROWS, "next": other + "/more"})))))
    assert visits == []


WSDL = """<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/"
 xmlns:s="http://www.w3.org/2001/XMLSchema" xmlns:t="urn:erp" targetNamespace="urn:erp">
<types><s:schema targetNamespace="urn:erp" elementFormDefault="qualified">
 <s:element name="Ask"><s:complexType>
  <s:sequence><s:element name="From" type="s:date"/></s:sequence></s:complexType></s:element>
 <s:element name="Answer"><s:complexType><s:sequence><s:element name="Invoice" minOccurs="0" maxOccurs="unbounded">
  <s:complexType><s:sequence><s:element name="Date" type="s:date"/><s:element name="Vendor" type="s:string"/>
  <s:element name="Amount" type="s:decimal"/></s:sequence></s:complexType></s:element>
 </s:sequence></s:complexType></s:element>
</s:schema></types>
<message name="In"><part name="p" element="t:Ask"/></message>
<message name="Out"><part name="p" element="t:Answer"/></message>
<portType name="Erp"><operation name="Invoices"><input message="t:In"/><output message="t:Out"/></operation></portType>
<binding name="B" type="t:Erp"><soap:binding style="document" transport="http://schemas.xmlsoap.org/soap/http"/>
 <operation name="Invoices"><soap:operation soapAction="Invoices"/>
 <input><soap:body use="literal"/></input><output><soap:body use="literal"/></output></operation></binding>
<service name="S"><port name="P" binding="t:B"><soap:address location="http://{host}/"/></port></service></definitions>"""
ENVELOPE = '<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>{}</e:Body></e:Envelope>'
INVOICE = "<Invoice><Date>2024-06-03</Date><Vendor>Acme</Vendor><Amount>1.125</Amount></Invoice>"


@pytest.fixture
def soap(serve):
    pytest.importorskip("zeep")

    def source(status, body):
        def answer(request):
            if request.command == "GET":
                return 200, {}, WSDL.format(host=request.headers["Host"])
            return (status, {}, ENVELOPE.format(body)) if ">2024-06-01<" in request.body else (400, {}, "")

        settings = {"wsdl": serve(answer), "operation": "Invoices", "arguments": {"From": "{start}"}}
        return {"erp": {"type": "soap"} | settings}

    return source


async def test_a_soap_operation_is_read(ask, soap):
    summary = await ask(soap(200, f'<Answer xmlns="urn:erp">{INVOICE * 2}</Answer>'))
    assert summary["spend"]["total"] == "2.25"


@pytest.mark.parametrize(
    ("status", "body", "code"),
    [
        (200, '<Answer xmlns="urn:erp"/>', "source_empty"),
        (
            500,
            "<e:Fault><faultcode>e:Server</faultcode><faultstring>Throttled</faultstring></e:Fault>",
            "source_throttled",
        ),
        (
            500,
            "<e:Fault><faultcode>e:Client</faultcode><faultstring>No</faultstring></e:Fault>",
            "source_invalid",
        ),
        (429, "", "source_throttled"),
    ],
)
async def test_a_bad_soap_answer_is_a_structured_error(ask, soap, status, body, code):
    with pytest.raises(SkillError) as failure:
        await ask(soap(status, body))
    assert failure.value.code == code
