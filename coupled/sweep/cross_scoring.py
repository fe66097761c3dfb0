"""Plan the second phase, in which each variant and the baseline score each other's responses."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from coupled.records.digest import digest
from coupled.records.errors import note
from coupled.records.mode import SAMPLED
from coupled.records.runs import Run, Sample
from coupled.store.folder import Store
from coupled.sweep.jobs import Job, PromptWork, ScoringTask
from coupled.sweep.planner import Plan

# The guard compares decoded with teacher-forced values on this much of a variant's own responses.
CHECK_SHARE, CHECK_LEAST = 0.1, 32

Wanted = tuple[Sample, str, int | None]  # a response, the scorer's run, and where the pair's responses part


def cross_jobs(plan: Plan, store: Store, baseline: str) -> list[Job]:
    """Store the cross-scores that need no model, and give the jobs that make the rest."""
    forced: dict[tuple[str, str], list[ScoringTask]] = defaultdict(list)  # by the scorer's run and question
    for setting in _settings(plan, baseline):
        keys = [key for runs in setting.values() for key in runs.values()]
        samples: dict[str, dict[str, Sample]] = {key: {} for key in keys}
        for sample in store.samples(keys):
            item = plan.prompts[sample.run].get(sample.question_id)
            if item and item.prompt_hash == sample.prompt_hash:
                samples[sample.run][sample.question_id] = sample
        model = {key: name for name, runs in setting.items() for key in runs.values()}
        decoded = {
            (model[key], sample.question_id, tuple(sample.token_ids)): sample
            for key in keys
            for sample in samples[key].values()
        }
        stored, known = store.cross(keys), []
        for sample, scorer, parted in _wanted(setting, samples, baseline):
            task = ScoringTask(sample.id, scorer, sample.token_ids, sample.top_ids, parted)
            if task.is_in(stored):
                continue
            # A response that the scorer wrote too, under any seed, was scored as it was decoded.
            twin = decoded.get((model[scorer], sample.question_id, tuple(sample.token_ids)))
            if twin is not None and scorer != sample.run:
                known.append(task.scored(twin.logprobs, twin.top_ids))
            else:
                forced[scorer, sample.question_id].append(task)
        store.add_cross(known)
    return [replace(job, name=f"{job.name}, scoring", items=_items(plan, job, forced)) for job in plan.jobs]


def first_difference(ours: Sequence[int], theirs: Sequence[int]) -> int | None:
    if list(ours) == list(theirs):
        return None
    shorter = min(len(ours), len(theirs))
    return next((index for index in range(shorter) if ours[index] != theirs[index]), shorter)


def _settings(plan: Plan, baseline: str) -> Iterator[dict[str, dict[int, str]]]:
    """For each setting that can be cross-scored: variant -> seed -> run key."""
    settings: dict[object, list[Run]] = defaultdict(list)
    for run in plan.runs.values():
        if run.mode in SAMPLED and run.sampling.temperature > 0:
            settings[run.dataset, run.format, run.format_digest, run.sampling, run.mode].append(run)
    if not settings:
        note("cross_score does nothing here: it needs sampled responses, in coupled or independent mode.")
    for runs in settings.values():
        tokenizer = next((run.tokenizer for run in runs if run.model == baseline), None)
        keys: dict[str, dict[int, str]] = defaultdict(dict)
        for run in runs:
            if run.tokenizer == tokenizer:
                keys[run.model][run.seed] = run.key
            elif tokenizer is not None:
                note(
                    f"{run.model} and {baseline} have different tokenizers, and cross-scoring needs one. "
                    "They get the paired estimate only."
                )
        if len(keys) > 1:
            yield keys


def _wanted(
    setting: dict[str, dict[int, str]], samples: dict[str, dict[str, Sample]], baseline: str
) -> Iterator[Wanted]:
    for name, runs in setting.items():
        own = [(seed, sample) for seed, key in runs.items() for sample in samples[key].values()]
        own.sort(key=lambda pair: digest("check", pair[1].question_id, pair[0]))
        for _, sample in own[: max(CHECK_LEAST, math.ceil(CHECK_SHARE * len(own)))]:
            yield sample, sample.run, None
        for seed, ours in own if name != baseline else ():
            if theirs := samples.get(setting[baseline].get(seed, ""), {}).get(ours.question_id):
                parted = first_difference(ours.token_ids, theirs.token_ids)
                yield ours, theirs.run, parted
                yield theirs, ours.run, parted


def _items(plan: Plan, job: Job, forced: dict[tuple[str, str], list[ScoringTask]]) -> list[PromptWork]:
    items: dict[tuple[str, str], PromptWork] = {}
    for (scorer, question_id), tasks in forced.items():
        if scorer in job.runs:
            item = plan.prompts[scorer][question_id]
            items.setdefault((question_id, item.prompt_hash), replace(item, forced=[])).forced.extend(tasks)
    return list(items.values())
