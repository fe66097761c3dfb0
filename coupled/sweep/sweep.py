"""A sweep from start to end: plan, generate, grade, cross-score, mirror, compare."""

import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from coupled.cli.analyze.compare import print_comparison
from coupled.cli.analyze.show import print_responses
from coupled.cli.launch.executor import Failure, Venue, launch_phase
from coupled.display.terminal import print_notes, print_problem, print_text
from coupled.engines import checkpoint
from coupled.records.errors import UserError, collect_notes, note
from coupled.store.asked import Asked
from coupled.store.folder import Store
from coupled.store.grading import grade_study
from coupled.store.join import read_study
from coupled.store.ledger import ask
from coupled.store.rows import drop_unused
from coupled.store.versions import check_versions
from coupled.sweep.cells import Cell, Settings
from coupled.sweep.cross_scoring import cross_jobs
from coupled.sweep.jobs import Job, to_queue
from coupled.sweep.plan import Plan, describe_runs, generation_jobs, make_plan
from coupled.sweep.questions import record_questions
from coupled.tracking.mirror import mirror


def run_sweep(cells: Sequence[Cell], settings: Settings, baseline: str | None, venue: Venue) -> bool:
    """Do what the store lacks, and say whether all of it was done."""
    store = Store(Path(settings.out).expanduser())
    failures: list[Failure] = []
    with collect_notes() as notes:
        shown = 0

        def show_notes() -> None:
            nonlocal shown
            print_notes(notes[shown:])
            shown = len(notes)

        def phase(title: str, find_work: Callable[[], list[Job]]) -> None:
            jobs = to_queue(_fetched(find_work(), failures), settings.shards, venue.workers)
            show_notes()
            print_text(f"{title}: {_amount(jobs)}", sys.stderr)
            failures.extend(launch_phase(venue, title, jobs))

        try:
            try:
                plan = make_plan(cells, store, venue.hardware)
                _record(plan, store, {cell.variant.name: cell.origin for cell in cells if cell.origin})
            finally:  # wandb must know what is asked for, whatever becomes of this sweep
                if store.exists():
                    mirror(store, settings.wandb)
            _describe(plan, store, failures)
            phase("generate", lambda: generation_jobs(plan, store))
            _grade(plan, store, failures)
            if settings.cross_score and baseline:
                phase("cross-score", lambda: cross_jobs(plan, store, baseline))
            try:
                _print_results(plan, store, baseline)
            except UserError as error:
                note(f"The results are saved, but there is no comparison: {error}")
            show_notes()
            if message := mirror(store, settings.wandb, failures={f.job: f.reason for f in failures}):
                print_text(message, sys.stderr)
        finally:
            show_notes()
            _print_failures(failures)
    return not failures


def _record(plan: Plan, store: Store, origins: dict[str, str]) -> None:
    """Put the request in the store, before anything that can fail for one variant alone."""
    for task in plan.tasks.values():
        record_questions(task, plan, store)
    ask(store, plan.runs, plan.prompts, origins)


def _describe(plan: Plan, store: Store, failures: list[Failure]) -> None:
    """A variant whose files cannot be had drops out of the sweep. The study goes on waiting for it."""
    stored = store.runs().values()
    for job in list(plan.jobs):
        try:
            describe_runs(job, stored)
        except UserError as error:
            failures.append(Failure(job.name, str(error)))
            plan.jobs.remove(job)
    store.add_runs(plan.runs.values())


def _fetched(jobs: Sequence[Job], failures: list[Failure]) -> list[Job]:
    """Download here, once, so that workers do not race for the files and need no network."""
    ready = []
    for job in jobs:
        try:
            if job.items:
                checkpoint.fetch(job.variant)
                ready.append(job)
        except UserError as error:
            failures.append(Failure(job.name, str(error)))
    return ready


def _amount(jobs: Sequence[Job]) -> str:
    if not jobs:
        return "nothing left to do"
    return f"{sum(job.size for job in jobs):,} samples in {len(jobs)} job{'s' * (len(jobs) > 1)}"


def _grade(plan: Plan, store: Store, failures: list[Failure]) -> None:
    """Jobs grade as they go. This is for what a killed job left, and for a changed grader or target."""
    for name, task in plan.tasks.items():
        try:
            grade_study(store, specs={name: task.grader})
        except UserError as error:
            failures.append(Failure(f"grading {name}", str(error)))


def _print_results(plan: Plan, store: Store, baseline: str | None) -> None:
    """Of this sweep's runs and questions only; the study may hold more."""
    check_versions([run.config() for run in plan.runs.values()])
    typed = [name for name, task in plan.tasks.items() if task.spec.text is not None]
    rows = read_study(store, [Asked(run, 0) for run in plan.runs.values()], text=bool(typed))
    pairs = zip(rows["run"], rows["question_id"], strict=True)
    rows = drop_unused(rows.loc[[question_id in plan.prompts[key] for key, question_id in pairs]])
    if rows.empty:
        return
    asked = rows["dataset"].isin(typed)
    if asked.any():
        print_responses(rows[asked])
    if not asked.all():
        print_comparison(rows[~asked], baseline)
    print_text(
        f"\nThe study is in {store.folder}, and `analyze.py {shlex.quote(str(store.folder))}` reports on it."
    )


def _print_failures(failures: Sequence[Failure]) -> None:
    for failure in failures:
        print_problem(f"{failure.job}: {failure.reason}" + (f"\n  log: {failure.log}" if failure.log else ""))
    if failures:
        count = f"{len(failures)} job{'s' * (len(failures) > 1)}"
        print_text(f"{count} failed. What was saved is kept; the same command does the rest.", sys.stderr)
