"""From the `prompt` settings to the formats that a dataset is run in."""

from dataclasses import replace
from typing import Any

from coupled.records.errors import UserError, note
from coupled.tasks import templates
from coupled.tasks.design import balanced_cells
from coupled.tasks.formats import ENUMERATORS, ORDERS, SEPARATORS, PromptFormat, PromptSpec, check_choice

_OPTION_AXES = ("enumerator", "separator", "order")
_AXES = ("template", *_OPTION_AXES, "shots", "shot_set", "shot_order")
_SHOT_LEVELS = [0, 1, 2]  # of shot_set and shot_order in a sample


def choose_formats(
    spec: PromptSpec, default: PromptFormat, kind: str, options: int, dataset: str
) -> list[PromptFormat]:
    """`default` is the dataset's own format, and `options` the most that any of its questions has."""
    given = {axis: getattr(spec, axis) for axis in (*_AXES, "system") if getattr(spec, axis) is not None}
    asked = replace(default, **given)
    base = _effective(replace(asked, template=_template(asked.template, kind)), kind)
    if idle := [f"prompt.{axis}" for axis in given if getattr(base, axis) != given[axis]]:
        note(f"{' and '.join(idle)} cannot change the prompts of {dataset}, which runs as {base.name}.")
    if spec.sample is None:
        if spec.vary:
            raise UserError("prompt.vary needs prompt.sample, the number of formats to draw.")
        return [base]
    if spec.sample < 1:
        raise UserError(f"prompt.sample is {spec.sample}. Use 1 or more.")
    levels = _levels(spec, base, kind, options)
    found: dict[PromptFormat, None] = {}
    for cell in balanced_cells([len(values) for values in levels.values()], spec.sample_seed):
        axes = {axis: values[level] for (axis, values), level in zip(levels.items(), cell, strict=True)}
        found[_effective(replace(base, **axes), kind)] = None
        if len(found) == spec.sample:
            break
    else:
        note(f"prompt.sample={spec.sample}, but {dataset} has only {len(found)} format(s); all of them run.")
    return list(found)


def _template(template: str, kind: str) -> str:
    if "{" in template:
        for field in ("{question}", "{choices}") if kind == "choice" else ("{question}",):
            if field not in template:
                raise UserError(f"prompt.template has no {field}, so the model would not see it. Add it.")
        if kind != "choice" and ("{choices}" in template or "{labels}" in template):
            raise UserError("prompt.template shows options, but these questions have none. Remove them.")
        return template
    if kind in ("code", "open") and template in templates.templates("choice").keys() - {templates.VERBATIM}:
        return templates.DEFAULTS[kind]  # so that one template can be set for a sweep over datasets
    check_choice("prompt.template (a name, or a text with {question})", template, templates.templates(kind))
    return template


def _effective(fmt: PromptFormat, kind: str) -> PromptFormat:
    """With each axis that cannot show in a prompt at its default, so that equal prompts have one name."""
    idle: list[str] = [] if kind == "choice" else list(_OPTION_AXES)
    shots = 0 if kind in ("code", "open") else fmt.shots
    idle += ["shots", "shot_set", "shot_order"] if shots == 0 else ["shot_order"] if shots == 1 else []
    return replace(fmt, **{axis: getattr(PromptFormat, axis) for axis in idle})


def _levels(spec: PromptSpec, base: PromptFormat, kind: str, options: int) -> dict[str, list[Any]]:
    levels: dict[str, list[Any]] = {"template": templates.alike(kind, base.template)}
    if kind == "choice":
        levels["enumerator"] = [name for name, labels in ENUMERATORS.items() if len(labels) >= options]
        levels["separator"] = list(SEPARATORS)
        # An order that places the correct option tells the answer.
        levels["order"] = [name for name in ORDERS if not name.startswith("correct_")]
    if base.shots:
        levels |= {"shots": [0, base.shots], "shot_set": _SHOT_LEVELS, "shot_order": _SHOT_LEVELS}
    if spec.vary is None:
        return {axis: levels[axis] for axis in levels if axis != "shots" and getattr(spec, axis) is None}
    for axis in spec.vary:
        check_choice("prompt.vary", axis, _AXES)
        if axis not in levels:
            needs = "questions with options" if axis in _OPTION_AXES else "prompt.shots above 0"
            raise UserError(f"prompt.vary has {axis}, which needs {needs}. Leave it out.")
        if axis not in ("template", "shots") and getattr(spec, axis) is not None:
            raise UserError(f"prompt.{axis} is set, and also in prompt.vary. Leave out one of the two.")
    return {axis: values for axis, values in levels.items() if axis in spec.vary}
