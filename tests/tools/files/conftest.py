import pytest

from support.calls import open_call


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path.resolve() / "project").mkdir()
    return folder


@pytest.fixture
async def call(root):
    async with open_call(root) as call:
        yield call
