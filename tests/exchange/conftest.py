"""Stores to share between, and real servers on loopback. Nothing here reaches beyond this machine."""

import os
import uuid

import pytest


@pytest.fixture(scope="session")
def s3_endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    import boto3

    for name in [
        name for name in os.environ if name.startswith(("AWS_", "FSSPEC_")) or name.upper().endswith("_PROXY")
    ]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": s3_endpoint, "ACCESS_KEY_ID": "dummy-id", "SECRET_ACCESS_KEY": "dummy-secret"}
    settings |= {"EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "us-east-1"}
    for name, value in (settings | dict.fromkeys(["CONFIG_FILE", "SHARED_CREDENTIALS_FILE"], os.devnull)).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    name = uuid.uuid4().hex
    boto3.Session().client("s3", endpoint_url=s3_endpoint).create_bucket(Bucket=name)
    return f"s3://{name}/team evals"


@pytest.fixture(params=["folder", "s3"])
def remote(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path / "it's [a] shelf*")
