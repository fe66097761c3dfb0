"""A tournament's calls in words: what they will cost, and how they ended."""

from collections.abc import Iterator

from coupled.analysis.judge.protocol import MISSING, SHARES
from coupled.analysis.judge.sentences import missing_causes
from coupled.analysis.judge.tournament import Tournament
from coupled.records.errors import note

BYTES_PER_TOKEN = 4  # the usual rule for English; the judge's own tokenizer is not at hand
_CURES = {
    "too_long": "A served judge must also have room for --max-tokens, so a lower one may help.",
    "failed": "Check --base-url and the server, or lower --concurrency.",
}


def before(tournament: Tournament, paid: bool, cap: int | None) -> Iterator[str]:
    halves = [half for halves in tournament.rounds for half in halves]
    identical, needed = sum(half.identical for half in halves), tournament.needed()
    yield (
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

    yield f"Needed: {cost(len(needed))}"
    if cap is not None and cap < len(needed):
        yield f"Within --max-calls: {cost(cap)}"


def after(tournament: Tournament) -> Iterator[str]:
    if made := tournament.made:
        read, written = sum(a.input_tokens for a in made), sum(a.output_tokens for a in made)
        used = f", with {read:,} input and {written:,} output tokens by the server's count" if read else ""
        yield f"Made {len(made):,} calls{used}."
    if outcomes := tournament.outcomes():
        given = sum(outcomes[outcome] for outcome in SHARES)
        missing = f" Missing: {missing_causes(outcomes)}." if given < outcomes.total() else ""
        yield f"{given:,} of {outcomes.total():,} calls gave a verdict.{missing}"
        if outcomes["cut_off"]:
            note("A higher --max-tokens makes the calls that were cut off again, and no others.")
    for ending, cure in _CURES.items():
        if example := next((answer.text for answer in made if answer.ending == ending), None):
            note(f"The first call {MISSING[ending]} ended so: {example.rstrip('.')}. {cure}")
    if left := len(tournament.needed()):
        yield (
            f"Stopped at --max-calls with {left:,} calls to go. {tournament.questions_done:,} of "
            f"{len(tournament.rounds):,} questions are whole, and only those count. Run again to go on."
        )
