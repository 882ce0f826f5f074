import pytest

from support.locations import open_site


@pytest.fixture
async def site(home, project):
    async with open_site(home, project) as site:
        yield site
