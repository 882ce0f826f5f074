"""What a location offers: its agents, models, skills, commands, servers and files."""

from ....protocol import catalog as c
from ....protocol import operations as ops
from ....protocol import params as p
from ....protocol.errors import ConflictError, ProviderNotFoundError
from ....protocol.results import FileBytes, Located
from ....store import settings
from ....tools import browse
from .caller import Caller, handles


@handles(ops.LOCATION)
async def location(caller: Caller, request: p.InLocation) -> c.LocationInfo:
    return caller.place(request.location).info


@handles(ops.TRUST)
async def trust(caller: Caller, request: p.Trust) -> Located[c.TrustInfo]:
    setup = await caller.setup(request.location)
    if request.digest not in (None, setup.trust.digest):
        raise ConflictError("The project's config has changed since you saw it. Review it again.")
    if request.trusted is not None:
        project_id, digest = setup.place.project_id, setup.trust.digest if request.trusted else None
        await caller.kernel.store.write(lambda db: settings.set_trust(db, project_id, digest))
        setup = await caller.setup(request.location)
    return Located(setup.place.info, setup.trust)


@handles(ops.AGENTS)
async def agents(caller: Caller, request: p.InLocation) -> Located[tuple[c.AgentInfo, ...]]:
    setup = await caller.setup(request.location)
    return Located(setup.place.info, tuple(a.info(setup.place) for a in setup.agents.values()))


@handles(ops.MODELS)
async def models(caller: Caller, request: p.ListModels) -> Located[tuple[c.ModelInfo, ...]]:
    kernel, setup = caller.kernel, await caller.setup(request.location)
    env = kernel.env if request.env is None else request.env
    return Located(setup.place.info, await kernel.models.models(setup.config, env))


@handles(ops.PROVIDERS)
async def providers(caller: Caller, request: p.ListModels) -> Located[tuple[c.ProviderInfo, ...]]:
    kernel, setup = caller.kernel, await caller.setup(request.location)
    env = kernel.env if request.env is None else request.env
    return Located(setup.place.info, kernel.models.providers(setup.config, env))


@handles(ops.PROVIDER)
async def provider(caller: Caller, request: p.OneProvider) -> Located[c.ProviderInfo]:
    kernel, setup = caller.kernel, await caller.setup(request.location)
    for found in kernel.models.providers(setup.config, kernel.env):
        if found.id == request.provider_id:
            return Located(setup.place.info, found)
    complaint = f"There is no provider {request.provider_id!r}. `provider.list` shows all of them."
    raise ProviderNotFoundError(complaint, providerID=request.provider_id)


@handles(ops.SKILLS)
async def skills(caller: Caller, request: p.InLocation) -> Located[tuple[c.SkillInfo, ...]]:
    setup = await caller.setup(request.location)
    return Located(setup.place.info, tuple(setup.skills.values()))


@handles(ops.COMMANDS)
async def commands(caller: Caller, request: p.InLocation) -> Located[tuple[c.CommandInfo, ...]]:
    setup = await caller.setup(request.location)
    return Located(setup.place.info, tuple(setup.commands.values()))


@handles(ops.REFERENCES)
async def references(caller: Caller, request: p.InLocation) -> Located[tuple[c.ReferenceInfo, ...]]:
    setup = await caller.setup(request.location)
    return Located(setup.place.info, setup.references)


@handles(ops.MCP)
async def mcp(caller: Caller, request: p.InLocation) -> Located[tuple[c.McpServerInfo, ...]]:
    place = caller.place(request.location)
    return Located(place.info, await caller.kernel.locations.mcp_servers(str(place.directory)))


@handles(ops.FS_READ)
async def read_file(caller: Caller, request: p.ReadFile) -> FileBytes:
    limit_bytes = caller.kernel.limits.attachment_bytes
    return await browse.read_file(caller.place(request.location), request.path, limit_bytes)


@handles(ops.FS_LIST)
async def list_files(caller: Caller, request: p.ListFiles) -> Located[tuple[c.Entry, ...]]:
    place = caller.place(request.location)
    return Located(place.info, await browse.list_files(place, request.path))


@handles(ops.FS_FIND)
async def find_files(caller: Caller, request: p.FindFiles) -> Located[tuple[c.Entry, ...]]:
    place = caller.place(request.location)
    found = await browse.find_files(place, request.query, request.type, request.limit)
    return Located(place.info, found)
