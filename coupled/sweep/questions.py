"""Bring a study's questions up to date with their source, also those that this sweep does not ask."""

from collections.abc import Iterable, Iterator, Mapping

from coupled.graders.registry import check_questions
from coupled.records.question import Question
from coupled.records.runs import Run
from coupled.store.folder import Shown, Store
from coupled.sweep.planner import Plan
from coupled.tasks.formats import PromptFormat
from coupled.tasks.task import Task


def record_questions(task: Task, plan: Plan, store: Store) -> None:
    stored = store.questions(task.name, retired=True)
    changed = {key: old for key, old in stored.items() if task.source.get(key, old) != old}
    current = [task.source[key] for key in changed]
    check_questions(task.grader, current)
    # First, since a sweep that is killed after the next step could no longer see what has changed.
    if outdated := store.outdated(task.name) | set(_outdated(task, changed, store)):
        store.set_outdated(task.name, outdated.difference(_asked(task, plan)))
    store.set_questions(task.name, [*task.questions, *current], task.all_ids)


def _outdated(task: Task, changed: Mapping[str, Question], store: Store) -> Iterator[Shown]:
    """A reply to options that were ordered by the old target would be read under the wrong order."""
    if not changed:
        return
    runs = _of_dataset(task, store.runs().values())
    formats = {key: PromptFormat.from_axes(run.axes) for key, run in runs.items()}
    for key, hashes in store.done(runs).items():
        for name in hashes.keys() & changed.keys():
            if task.changes_prompt(changed[name], formats[key]):
                yield runs[key].format, name, hashes[name]


def _asked(task: Task, plan: Plan) -> Iterator[Shown]:
    """These are today's prompts, whatever has changed in between."""
    for key, run in _of_dataset(task, plan.runs.values()).items():
        yield from ((run.format, name, item.prompt_hash) for name, item in plan.prompts[key].items())


def _of_dataset(task: Task, runs: Iterable[Run]) -> dict[str, Run]:
    return {run.key: run for run in runs if run.dataset == task.name}
