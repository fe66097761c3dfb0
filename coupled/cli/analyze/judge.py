"""analyze.py judge: have a judge compare the responses of a study, two at a time."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from coupled.analysis.judge.protocol import MISSING, SHARES
from coupled.cli.analyze import options
from coupled.display.terminal import print_json, print_text
from coupled.records.errors import UserError, note

if TYPE_CHECKING:
    import pandas as pd

    from coupled.analysis.judge.protocol import Judge
    from coupled.analysis.judge.tournament import Tournament
    from coupled.store.folder import Store

DEFAULT_JUDGE = "gpt-4o-2024-11-20"
BYTES_PER_TOKEN = 4  # the usual rule for English; the judge's own tokenizer is not at hand
_CURES = {
    "too_long": "A served judge must also have room for --max-tokens, so a lower one may help.",
    "failed": "Check --base-url and the server, or lower --concurrency.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_sources(parser, "a study folder")
    add = parser.add_argument
    add(
        "--judge", metavar="MODEL", help=f"the model to call (default: {DEFAULT_JUDGE}); needs OPENAI_API_KEY"
    )
    add("--base-url", metavar="URL", help="a server with the OpenAI API, as in http://127.0.0.1:8000/v1")
    add("--local", metavar="MODEL", help="judge here, with no key, by this Hugging Face name or folder")
    add("--rubric", metavar="FILE", help="a text file that says what makes a response better")
    add("--baseline", metavar="MODEL", help="judge each model against this one only")
    add("--max-calls", type=int, metavar="N", help="stop after N calls; 0 shows the cost and makes none")
    add("--max-tokens", type=int, default=2048, metavar="N", help="the longest reply (default: 2048)")
    add("--concurrency", type=int, default=8, metavar="N", help="calls at once (default: 8)")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from coupled.analysis.judge.battles import rank_battles, split_judged
    from coupled.analysis.judge.pairing import pair_up
    from coupled.analysis.judge.tournament import Tournament
    from coupled.cli.analyze.battles import print_battles
    from coupled.store.folder import Store
    from coupled.tracking.mirror import mirror

    _check(args)
    store = Store(Path(args.sources[0]).expanduser())
    rows = _rows_to_judge(args)
    rounds = pair_up(store, set(zip(rows["run"], rows["question_id"], strict=True)), args.baseline)
    if not rounds:
        raise UserError("No two models have answered the same question with the same seed and settings.")
    tournament = Tournament(store, _make_judge(args, store), rounds)
    _print_cost(tournament, paid=not args.local, cap=args.max_calls)
    if args.max_calls != 0:
        _play(tournament, args.max_calls)
        _print_outcome(tournament)

    judged = split_judged(options.load_rows(args))[0] if tournament.questions_done else None
    if args.json:
        print_json(rows.iloc[:0] if judged is None else rank_battles(judged))
    elif judged is not None:
        print_battles(judged)
    if tournament.questions_done and (sent := mirror(store)):
        print_text(sent)
    outcomes = tournament.outcomes()
    if failed := outcomes["failed"]:
        raise UserError(f"{failed:,} call(s) got no reply. Run the same command again to make only those.")
    if outcomes and not any(map(outcomes.get, SHARES)) and args.max_calls != 0:
        raise UserError("The judge gave no verdict at all. Try a stronger one, or --local.")
    return 0


def _check(args: argparse.Namespace) -> None:
    from coupled.store.folder import MARKER

    if len(args.sources) > 1 or not (Path(args.sources[0]).expanduser() / MARKER).exists():
        raise UserError(
            "`judge` takes one study folder, the `out` of a sweep, and stores its verdicts there."
        )
    if args.local and (args.judge or args.base_url):
        raise UserError("--local judges on this machine, so it goes with neither --judge nor --base-url.")
    for name, least in {"max_calls": 0, "max_tokens": 1, "concurrency": 1}.items():
        if (value := getattr(args, name)) is not None and value < least:
            raise UserError(f"--{name.replace('_', '-')} must be {least} or more, not {value}.")


def _rows_to_judge(args: argparse.Namespace) -> "pd.DataFrame":
    """The datasets with no scores, so that nobody pays by accident to judge a benchmark beside them."""
    rows = options.load_rows(args)
    rows = rows[rows["mode"] != "exact"]
    graded = rows["dataset"].isin(rows.loc[rows["score"].notna(), "dataset"].unique())
    if graded.any() and not graded.all() and "dataset" not in (options.filters(args) or {}):
        names = ",".join(sorted(rows.loc[graded, "dataset"].unique()))
        note(f"Datasets with scores were not judged. To judge them, add --where dataset={names}.")
        rows = rows[~graded]
    models = sorted(rows["model"].unique())
    if args.baseline is not None and args.baseline not in models:
        raise UserError(
            f"There is no model {args.baseline!r} to be the baseline. There are: {', '.join(models)}."
        )
    if cut := (rows["finish_reason"] == "length").sum():
        note(f"{cut:,} of {len(rows):,} responses were cut off at their token limit, and are judged so.")
    return rows


def _make_judge(args: argparse.Namespace, store: "Store") -> "Judge":
    from coupled.analysis.judge.prompt import read_rubric

    rubric = read_rubric(args.rubric)
    if args.local:
        from coupled.analysis.judge.local import LocalJudge

        return LocalJudge(args.local, rubric, store)
    from coupled.analysis.judge.endpoint import Endpoint
    from coupled.analysis.judge.remote import RemoteJudge

    endpoint = Endpoint.find(args.base_url)
    return RemoteJudge(args.judge or DEFAULT_JUDGE, endpoint, rubric, args.max_tokens, args.concurrency)


def _print_cost(tournament: "Tournament", paid: bool, cap: int | None) -> None:
    halves = [half for halves in tournament.rounds for half in halves]
    identical, needed = sum(half.identical for half in halves), tournament.needed()
    print_text(
        f"{len(halves) // 2:,} battles on {len(tournament.rounds):,} questions, each in both orders. "
        f"{identical // 2:,} are ties between identical responses.\n"
        f"The rest take {len(tournament.calls):,} distinct calls to {tournament.judge.name}, "
        f"of which {len(tournament.calls) - len(needed):,} are stored."
    )
    sizes = [len(tournament.judge.prompt(half.call).encode()) for half in needed] if paid else []

    def cost(calls: int) -> str:
        tokens = (
            f": about {sum(sizes[:calls]) // BYTES_PER_TOKEN:,} input tokens, "
            f"and at most {calls * tournament.judge.max_tokens:,} output tokens"
        )
        return f"{calls:,} calls{tokens if paid and calls else ''}."

    print_text(f"Needed: {cost(len(needed))}")
    if cap is not None and cap < len(needed):
        print_text(f"Within --max-calls: {cost(cap)}")


def _play(tournament: "Tournament", cap: int | None) -> None:
    from tqdm import tqdm

    calls = len(tournament.needed()[:cap])
    with tqdm(total=calls, unit="call", leave=False, disable=not (calls and sys.stderr.isatty())) as bar:
        tournament.run(cap, bar.update)


def _print_outcome(tournament: "Tournament") -> None:
    from coupled.analysis.judge.sentences import missing_causes

    if made := tournament.made:
        read, written = sum(a.input_tokens for a in made), sum(a.output_tokens for a in made)
        used = f", with {read:,} input and {written:,} output tokens by the server's count" if read else ""
        print_text(f"Made {len(made):,} calls{used}.")
    if outcomes := tournament.outcomes():
        given = sum(outcomes[outcome] for outcome in SHARES)
        missing = f" Missing: {missing_causes(outcomes)}." if given < outcomes.total() else ""
        print_text(f"{given:,} of {outcomes.total():,} calls gave a verdict.{missing}")
        if outcomes["cut_off"]:
            note("A higher --max-tokens makes the calls that were cut off again, and no others.")
    for ending, cure in _CURES.items():
        if example := next((answer.text for answer in made if answer.ending == ending), None):
            note(f"The first call {MISSING[ending]} ended so: {example.rstrip('.')}. {cure}")
    if left := len(tournament.needed()):
        print_text(
            f"Stopped at --max-calls with {left:,} calls to go. {tournament.questions_done:,} of "
            f"{len(tournament.rounds):,} questions are whole, and only those count. Run again to go on."
        )
