import pytest

from hopline.errors import UnavailableError
from hopline.storage.backends import s3_client
from hopline.storage.backends.s3 import S3Files
from hopline.storage.jobs.job import InputRoots
from hopline.workers.jobs.inputs import InputSandbox
from hopline.workers.jobs.wording import Wording
from tests.servers import free_ports


@pytest.mark.parametrize(("key", "named"), [("features/k", "features/k"), ("", "the store")])
def test_an_outage_of_s3_reads_as_a_sentence(monkeypatch, key, named):
    monkeypatch.setattr(s3_client, "_RETRIES", 0)
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tester")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    files = S3Files.at("s3://bucket/store")
    with pytest.raises(UnavailableError) as raised:
        files.children(key)
    wording = Wording({}, InputSandbox(InputRoots(data_root=None), files))
    assert wording.reword(str(raised.value)).detail.startswith(
        f"Can't reach S3 for {named}: the connection failed (Connection refused). Check that"
    )
