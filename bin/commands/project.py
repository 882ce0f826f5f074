"""What holds in this project: models, permissions, trust."""

import os

import click

from ...actors.client.client import Client
from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.catalog import ModelInfo
from ...protocol.values import SavedRule
from ..output import print_json, print_table, say
from .common import confirm, connected, here, json_option, yes_option

NO_MODELS = (
    "No models. Set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, "
    "or name a local one: greenroom run -m ollama/MODEL"
)


@click.command()
@click.argument("part", required=False)
@json_option
@connected
async def models(client: Client, part: str | None, as_json: bool) -> None:
    """List the models that your keys and config give you, or those with PART in their name."""
    listing = p.ListModels(dict(os.environ), location=here())
    usable = (await client.call(ops.MODELS, listing)).data
    found = [model for model in usable if (part or "").casefold() in _name(model).casefold()]
    if as_json:
        print_json(found)
    elif found:
        print_table(("MODEL", "WINDOW", "$/M IN", "$/M OUT", ""), map(_model_row, found))
    elif usable:
        say(f"No model's name has {part!r} in it.", err=True)
    else:
        say(NO_MODELS, err=True)


def _name(model: ModelInfo) -> str:
    return f"{model.provider_id}/{model.id}"


def _model_row(model: ModelInfo) -> tuple[str, ...]:
    prices = [f"{x:g}" for price in model.cost[:1] for x in (price.input, price.output)]
    mark = "default" if model.default else ""
    return _name(model), f"{model.limit.context:,}", *(prices or ("-", "-")), mark


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def permissions(context: click.Context, as_json: bool) -> None:
    """List or remove what "always" has allowed in this project. With no command, list."""
    if context.invoked_subcommand is None:
        context.invoke(list_saved, as_json=as_json)


@permissions.command("list")
@json_option
@connected
async def list_saved(client: Client, as_json: bool) -> None:
    """List the saved rules."""
    saved = await _saved(client)
    if as_json:
        print_json(saved)
    elif saved:
        print_table(("ID", "ACTION", "PATTERN"), ((r.id, r.action, r.resource) for r in saved))
    else:
        say("Nothing is saved for this project.", err=True)


@permissions.command()
@click.argument("rules", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every rule of this project.")
@connected
async def remove(client: Client, rules: tuple[str, ...], everything: bool) -> None:
    """Forget saved rules, each named by its id, the start of that, or its pattern."""
    if bool(rules) == everything:
        raise click.UsageError("Name the rules to remove, or give --all.")
    saved = await _saved(client)
    for rule in saved if everything else dict.fromkeys(_named(saved, name) for name in rules):
        await client.call(ops.SAVED_REMOVE, p.RemoveSaved(rule.id))
        say(f"Removed {rule.action} {rule.resource}")


async def _saved(client: Client) -> tuple[SavedRule, ...]:
    return (await client.call(ops.SAVED, p.ListSaved(location=here()))).data


def _named(saved: tuple[SavedRule, ...], name: str) -> SavedRule:
    found = [rule for rule in saved if name and (rule.id.startswith(name) or rule.resource == name)]
    if len(found) != 1:
        raise click.ClickException(
            f"{name!r} matches {len(found)} saved rules. `greenroom permissions` lists them."
        )
    return found[0]


@click.command()
@click.option("--revoke", is_flag=True, help="Withdraw trust.")
@yes_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON. Grants trust only with --yes.")
@connected
async def trust(client: Client, revoke: bool, yes: bool, as_json: bool) -> None:
    """Show what this project's config would run, loosen or redirect, and let it.

    Until then those parts have no effect. Trust lapses when they change.
    """
    answer = await client.call(ops.TRUST, p.Trust(False if revoke else None, location=here()))
    state, project = answer.data, answer.location.project.directory
    if revoke:
        say(f"The config of {project} is not trusted.", err=as_json)
    elif not state.guarded:
        say(f"Nothing in the config of {project} needs trust.", err=as_json)
    else:
        standing = "is trusted with" if state.trusted else "needs your trust for"
        say(f"The config of {project} {standing}:", err=as_json)
        for item in state.guarded:
            say("  - " + item.replace("\n", "\\n"), err=as_json)
        if not state.trusted and (yes or not as_json):
            await confirm("Trust it?", yes)
            # The digest makes sure that what is trusted is what was shown.
            grant = p.Trust(True, state.digest, location=here())
            state = (await client.call(ops.TRUST, grant)).data
            say("Trusted.", err=as_json)
    if as_json:
        print_json(state)
