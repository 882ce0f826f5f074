import pytest

from support.calls import open_call


@pytest.fixture
async def call(project):
    async with open_call(project) as call:
        yield call
