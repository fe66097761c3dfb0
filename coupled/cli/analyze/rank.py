"""analyze.py rank: a leaderboard."""

import argparse

from coupled.analysis.compare.rank import judged_and_scored, rank, rank_scores
from coupled.analysis.compare.tables import summary
from coupled.cli.analyze import battles, options
from coupled.display.terminal import print_blocks, print_json, print_text
from coupled.records.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_sources(parser)
    options.add_scoring(parser)
    battles.add_verdict(parser)
    options.add_direction(parser)
    options.add_level(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    rows = battles.read_battle_files(args)
    if rows is None:
        rows = options.scored_rows(args, options.load_rows(args))
    elif args.pass_at is not None or args.lower_is_better:
        flag = "--lower-is-better" if args.lower_is_better else "--pass-at"
        raise UserError(f"{flag} does not apply to battles. Leave it out.")
    if args.json:
        print_json(rank(rows, args.by, args.level, args.cluster, args.verdict))
        return 0

    judged, scored = judged_and_scored(rows, args.by, args.cluster)
    if scored is not None:
        table = rank_scores(scored, args.by, args.level, args.cluster)
        if args.pass_at:
            print_text(f"Scores are pass@{args.pass_at}.")
        print_blocks(summary(scored, table, None, args.level, args.by))
    if judged is not None:
        battles.print_battles(judged, args.verdict, args.level)
    return 0
