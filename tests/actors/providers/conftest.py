import pytest


@pytest.fixture(autouse=True)
def _no_authorities(monkeypatch, tmp_path_factory):
    """Each test makes a transport, and loading the system's certificates would be most of it."""
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path_factory.getbasetemp()))
