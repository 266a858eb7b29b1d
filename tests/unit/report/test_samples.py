import csv
from decimal import Decimal

import httpx
import pytest

from hyperframes.cli.samples import serve_competitors, write_samples


def total(path):
    with path.open(encoding="utf-8") as file:
        return sum(Decimal(row["Amount"]) for row in csv.DictReader(file))


def test_the_samples_are_the_same_every_time(tmp_path):
    first, second = write_samples(tmp_path / "a"), write_samples(tmp_path / "b")
    assert set(first.files) == {"ledger", "previous_ledger", "orders"}
    for name, path in first.files.items():
        assert path.read_bytes() == second.files[name].read_bytes()


def test_the_campaign_is_large_within_budget_and_profitable(tmp_path):
    samples = write_samples(tmp_path)
    spend, revenue = total(samples.files["ledger"]), total(samples.files["orders"])
    assert 5_000_000 < spend < samples.input["budget"]
    assert 0.2 < (revenue - spend) / spend < 0.8


def test_each_shop_publishes_its_price_another_way_until_the_block_ends():
    syntaxes = ["application/ld+json", 'itemprop="price"', "product:price:amount"]
    with serve_competitors() as urls, httpx.Client(trust_env=False) as client:
        pages = [client.get(url).text for url in urls]
        assert client.get(urls[0] + "/gone").status_code == 404
    assert [[syntax for syntax in syntaxes if syntax in page] for page in pages] == [[s] for s in syntaxes]
    with pytest.raises(httpx.ConnectError):
        httpx.get(urls[0], trust_env=False)
