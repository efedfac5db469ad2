"""The flags that describe a model, and the model that they describe."""

from collections.abc import Callable, Sequence
from typing import Any

import click

import kstbayes as kb
from kstbayes.cli.arguments import SOURCE, Source, split_labels, split_names, with_flags
from kstbayes.errors import InputError, quoted

_IRT_FAMILIES = ("1PL", "2PL", "3PL", "4PL", "1PL-G", "1PL-S", "1PL-GS")
_SKILL_MODELS = ("CBLIM", "DINA", "DINO", "GDINA")
_MODELS = ("BLIM", "MissBLIM", "SLM", "PoLIM", *_SKILL_MODELS, "IRT", "KSTIRT", *_IRT_FAMILIES)
_DOMAIN_FLAGS = ("structure", "basis", "relation", "skills")
_MODELS_OF_FLAG = {
    **dict.fromkeys(("family", "link", "ability"), ("IRT", "KSTIRT")),
    "rule": ("GDINA",),
    "restriction": ("PoLIM", "CBLIM"),
    **dict.fromkeys(("competence", "population"), _SKILL_MODELS),
}


def model_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command."""
    options = [
        click.option("--structure", type=SOURCE, help="A row for each state."),
        click.option("--basis", type=SOURCE, help="A row for each basis state."),
        click.option("--relation", type=SOURCE, help="A square matrix of prerequisites."),
        click.option("--skills", type=SOURCE, help="A Q-matrix; with --model PoLIM, one that has levels."),
        click.option("--competence", type=SOURCE, help="A row for each allowed skill profile."),
        click.option("--population", type=click.Choice(["free", "independent", "higher-order"]), help="Of the skills."),
        click.option(
            "--model",
            type=click.Choice(_MODELS, case_sensitive=False),
            help="By default BLIM, PoLIM or DINA, as the file suggests.",
        ),
        click.option(
            "--family",
            type=click.Choice(_IRT_FAMILIES, case_sensitive=False),
            help="For IRT (2PL) and KSTIRT (4PL).",
        ),
        click.option("--link", type=click.Choice(["logit", "probit"]), help="For IRT and KSTIRT."),
        click.option("--ability", type=click.Choice(["random", "flexible", "fixed"]), help="For IRT and KSTIRT."),
        click.option("--restriction", type=click.Choice(["dominance", "modality", "monotonicity"]), help="For PoLIM."),
        click.option("--rule", multiple=True, metavar="[ITEM=]RULE", help="For GDINA, such as ACDM. May be repeated."),
        click.option("--fix", multiple=True, metavar="LABEL=VALUE", help="Such as 'eta[a]=0'. May be repeated."),
        click.option(
            "--tie",
            multiple=True,
            metavar="LABEL=LABEL",
            help="Such as 'beta[a]=beta[b]', or 'beta' for all.",
        ),
        click.option("--by-group", multiple=True, metavar="LABEL", help="An item parameter that may differ by group."),
        click.option(
            "--at",
            multiple=True,
            metavar="OCCASION[=COLUMNS]",
            help="An occasion, with its columns in the items' order, or as a pattern such as 'pre={}_1'. Repeat it.",
        ),
        click.option("--no-forgetting", is_flag=True, help="Nobody loses an item or a skill between occasions."),
        click.option("--gain-loss", is_flag=True, help="The gain-loss model in place of free paths."),
        click.option("--items", metavar="A,B,...", help="The item columns, or the names for a file that has none."),
        click.option("--encoding", help="Of the text files, if it is not UTF-8, UTF-16 or Windows-1252."),
    ]
    return with_flags(command, options)


def _constraints(options: dict[str, Any]) -> dict[str, Any]:
    fixed = {}
    for entry in options["fix"]:
        label, _, value = entry.rpartition("=")
        try:
            fixed[label] = float(value)
        except ValueError:
            raise InputError(f"--fix takes LABEL=VALUE, such as 'eta[a]=0', not {entry!r}.") from None
    return {"fixed": fixed, "tied": [split_labels(entry) for entry in options["tie"]], "by_group": options["by_group"]}


def _parse_occasions(options: dict[str, Any], items: Sequence[str]) -> dict[str, dict[str, str]]:
    """The columns that --at gives each item at each occasion."""
    found = {}
    for entry in options["at"]:
        name, _, given = entry.partition("=")
        pattern = given or f"{name}, {{}}"
        columns = [pattern.replace("{}", item) for item in items] if "{}" in pattern else split_names(given) or []
        if len(columns) != len(items) or name in found:
            raise InputError(f"--at must name {name!r} once, with a column for each of {quoted(items, 12)}.")
        found[name] = {item: column for item, column in zip(items, columns, strict=True) if column}
    return found


def read(reader: Callable[..., Any], source: Source, options: dict[str, Any], **more: Any) -> Any:
    """What a reader finds in a flag's file."""
    return reader(source.path, table=source.table, encoding=options["encoding"], **more)


def _read_domain(flag: str, options: dict[str, Any]) -> tuple[Any, str]:
    """The structure or skill map in a flag's file, and the model that it suggests."""
    polytomous = options["model"] == "PoLIM" or bool(options["restriction"])
    if flag == "skills":
        return read(kb.read_skill_map, options[flag], options, polytomous=polytomous), "CBLIM" if polytomous else "DINA"
    more: dict[str, Any] = {"items": split_names(options["items"])}
    if flag == "structure":
        more["polytomous"] = polytomous
    structure = read(getattr(kb, f"read_{flag}"), options[flag], options, **more)
    return structure, "BLIM" if isinstance(structure, kb.KnowledgeStructure) else "PoLIM"


def model_from_flags(options: dict[str, Any], items: Any = None) -> Any:
    """The model that the flags describe; `items` are those of the responses, if there are any."""
    name, given = options["model"], [flag for flag in _DOMAIN_FLAGS if options[flag]]
    extras = {flag: options[flag] for flag in _MODELS_OF_FLAG if options[flag]}
    if name in _IRT_FAMILIES:
        name, extras["family"] = "KSTIRT" if given else "IRT", name
    if len(given) != (0 if name == "IRT" else 1):
        raise InputError(
            "Give exactly one of --structure, --basis, --relation and --skills; --model IRT takes none of them."
        )
    if given:
        domain, suggested = _read_domain(given[0], options)
        name = suggested if name is None or (name, suggested) == ("PoLIM", "CBLIM") else name
    elif (domain := (None if options["at"] else items) or split_names(options["items"])) is None:
        raise InputError("Name the items of an IRT model with --items.")
    if (name in _SKILL_MODELS) != (given == ["skills"]):
        fitting = "--skills" if name in _SKILL_MODELS else "--structure, --basis or --relation"
        raise InputError(f"--model {name} goes with {fitting}.")
    if unused := [flag for flag in extras if name not in _MODELS_OF_FLAG[flag]]:
        raise InputError(f"--{unused[0]} does not apply to the {name}.")
    if "rule" in extras:
        rules = {item or None: rule for item, _, rule in (entry.rpartition("=") for entry in extras["rule"])}
        extras["rule"] = dict.fromkeys(domain.items, rules.pop(None, "GDINA")) | rules
    if "competence" in extras:
        has_levels = isinstance(domain, kb.PolytomousSkillMap)
        levels = {skill: len(own) for skill, own in domain.skill_levels.items()} if has_levels else None
        extras["competence"] = read(kb.read_structure, extras["competence"], options, levels=levels)
    if not options["at"]:
        if options["no_forgetting"] or options["gain_loss"]:
            raise InputError("--no-forgetting and --gain-loss need occasions. Name them with --at.")
        return getattr(kb, name)(domain, **extras, **_constraints(options))
    model, form = getattr(kb, name)(domain, **extras), "gain-loss" if options["gain_loss"] else "auto"
    return kb.Transition(
        model, _parse_occasions(options, model.items), not options["no_forgetting"], form, **_constraints(options)
    )
