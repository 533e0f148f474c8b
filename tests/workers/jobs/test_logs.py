import pytest

from hopline._secrets import redact
from hopline.errors import InputError
from hopline.specs.updating import UpdateRequest


@pytest.mark.parametrize(
    "text",
    [
        "Bearer {token}",
        "postgresql://me:hunter22@db/jobs",
        "postgresql://me:p@ss/hunter22@db/jobs",
        "postgresql://db/jobs?password=hunter22&sslmode=require",
    ],
)
def test_secrets_are_hidden(text, monkeypatch):
    monkeypatch.setenv("HOPLINE_READ_TOKEN", "hunter22")
    assert "hunter22" not in redact(text.format(token="hunter22"))
    monkeypatch.delenv("HOPLINE_READ_TOKEN")
    assert "***" in redact(text) or text == "Bearer {token}"


@pytest.mark.parametrize("length", [10, 100, 2000])
@pytest.mark.parametrize("option", ["name", "rows", "version"])
def test_a_message_that_cuts_an_address_shows_none_of_its_password(option, length):
    address = f"postgresql://me:{'hunter22' * length}@db/shop#orders"
    with pytest.raises(InputError) as refusal:
        UpdateRequest.parse({"name": "m", "edges": "e.csv", option: address})
    assert "'postgresql://me:***" in str(refusal.value) and "hunter" not in str(refusal.value)


def test_addresses_without_secrets_are_kept():
    text = "Can't reach http://127.0.0.1:8333/a or s3://bucket/me@home"
    text += ", 'postgresql://db:5432', postgresql://[::1]:5432/shop or postgresql://db:5432: why."
    assert redact(text) == text
