"""A judge behind the OpenAI API, or any server that speaks it.

The client's own retries are off: they wait on an empty quota, and let the other calls run on into
a rate limit. Here one 429 pauses every call, and what no retry can cure stops the run at once.
"""

import random
import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import partial
from itertools import islice
from typing import Any

import openai

from coupled.analysis.judge.endpoint import Endpoint
from coupled.analysis.judge.prompt import WITH_REASONS, write_prompt
from coupled.analysis.judge.protocol import JudgeCall, JudgeReply
from coupled.records.digest import digest
from coupled.records.errors import UserError, note

GIVE_UP = 5  # calls in a row that fail all their tries before the judge counts as gone
_TOO_LONG = ("context_length", "context length", "context size", "context window", "too long")
_CUT_OFF = "output limit was reached"  # a 400 for one reply, where a reasoning model thought too long
_OVER_LIMIT = "request too large"  # a 429 for a call above the whole limit on tokens, which no wait cures
_FILTERED = ("content_filter", "content_policy", "invalid_prompt")


@dataclass(frozen=True)
class RetryPolicy:
    timeout: float = 600.0  # seconds for one reply; a server on a CPU queues its calls
    tries: int = 7  # a rate limit uses none up
    backoff: float = 0.5  # seconds before the second try, doubled for each later one
    grace: float = 5.0  # seconds that calls in flight get once the run must stop
    longest_wait: float = 600.0  # a rate limit that lasts longer is no passing one


PATIENCE = RetryPolicy()


@dataclass
class RemoteJudge:
    name: str
    endpoint: Endpoint
    rubric: str
    max_tokens: int = 2048
    concurrency: int = 8
    patience: RetryPolicy = field(default_factory=lambda: PATIENCE)

    def __post_init__(self) -> None:
        self._options: dict[str, Any] = {"temperature": 0, "max_completion_tokens": self.max_tokens}
        self._resume_at = 0.0
        self._limited_since: float | None = None  # the first 429 since the last reply
        self._lock = threading.Lock()  # each call has a thread, and all share the above

    @property
    def version(self) -> str:
        return digest("remote", self.name, self.endpoint.address, self.prompt(JudgeCall("", "", "")))

    def prompt(self, call: JudgeCall) -> str:
        return write_prompt(self.rubric, call, WITH_REASONS)

    def answer(self, calls: Sequence[JudgeCall]) -> Generator[tuple[int, JudgeReply], None, None]:
        """Each answer is handed over, and so stored, before the call that takes its place starts."""
        waiting = enumerate(calls)
        running: dict[futures.Future[JudgeReply], int] = {}
        stop: BaseException | None = None
        failures, stopping = 0, threading.Event()
        client = self.endpoint.client(self.patience.timeout)
        try:
            while stop is None:
                for index, call in islice(waiting, self.concurrency - len(running)):
                    ask = partial(self._ask, client.chat.completions.create, call, stopping)
                    running[_start(ask)] = index
                if not running:
                    return
                for done in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                    index = running.pop(done)
                    if error := done.exception():
                        stop = stop or error
                        continue
                    answer = done.result()
                    failures = failures + 1 if answer.ending == "failed" else 0
                    if failures >= GIVE_UP:
                        stop = stop or self._problem(f"has stopped answering ({answer.text})")
                    yield index, answer
            # Calls that were accepted before the stop are being paid for, so they get a moment to end.
            stopping.set()
            for done in futures.wait(running, self.patience.grace).done:
                if not done.exception():
                    yield running[done], done.result()
            raise stop
        finally:
            stopping.set()
            client.close()

    def _ask(self, send: Callable[..., Any], call: JudgeCall, stopping: threading.Event) -> JudgeReply:
        messages = [{"role": "user", "content": self.prompt(call)}]
        tries = 0
        while not stopping.wait(max(self._resume_at - time.monotonic(), 0)):
            with self._lock:
                if self._resume_at > time.monotonic():  # another call has put it off meanwhile
                    continue
                options = dict(self._options)
            wait = self.patience.backoff * 2**tries * random.uniform(1, 1.25)
            try:
                reply = send(model=self.name, messages=messages, **options)
                if answer := self._read(reply):
                    self._limited_since = None
                    return answer
                trouble = "a reply that is no chat completion"
            except openai.APIStatusError as error:
                with self._lock:
                    if self._adapt(error, options):
                        continue
                trouble = self.endpoint.scrub(f"status {error.status_code}: {_message(error)}")[:300]
                if ending := self._verdict_on(error, trouble):
                    return JudgeReply(trouble, ending, max_tokens=self.max_tokens)
                if error.status_code == 429:
                    self._pause(self._asked_wait(error), trouble)
                    continue
                wait = self._asked_wait(error) or wait
            except (openai.APIError, ValueError) as error:  # no connection, a timeout, or broken JSON
                trouble = self.endpoint.scrub(str(error))[:300].rstrip(".")
            tries += 1
            if tries == self.patience.tries:
                return JudgeReply(trouble, "failed")
            stopping.wait(wait)
        raise futures.CancelledError

    def _read(self, reply: Any) -> JudgeReply | None:
        """The client checks nothing in a 200: it may hand over a page of HTML, or no choices."""
        try:
            choice = reply.choices[0]
            refusal, text = choice.message.refusal, choice.message.content
        except (AttributeError, IndexError, KeyError, TypeError):
            return None
        if isinstance(text, list):  # some servers reply in parts, and give thinking a part of its own
            text = "".join(str(part.get("text", "")) for part in text if isinstance(part, dict))
        endings = {"length": "cut_off", "content_filter": "refusal"}
        ending = "refusal" if refusal else endings.get(choice.finish_reason, "stop")
        used = [getattr(reply.usage, name, None) or 0 for name in ("prompt_tokens", "completion_tokens")]
        text = self.endpoint.scrub(str(refusal or text or ""))
        return JudgeReply(text, ending, used[0], used[1], self.max_tokens)

    def _adapt(self, error: openai.APIStatusError, sent: dict[str, Any]) -> bool:
        """Reasoning models take no temperature, and older servers know only `max_tokens`."""
        if error.status_code not in (400, 422):
            return False
        complaint = f"{error.param} {_message(error)}".lower()
        if _CUT_OFF in complaint:
            return False
        if "temperature" in sent and "temperature" in complaint:
            note(f"{self.name} takes no temperature, so it judged at its own default instead of 0.")
            self._options.pop("temperature", None)
            return True
        too_long = any(words in complaint for words in _TOO_LONG)
        if "max_completion_tokens" in sent and "max_completion_tokens" in complaint and not too_long:
            self._options.pop("max_completion_tokens", None)
            self._options["max_tokens"] = self.max_tokens
            return True
        return False

    def _verdict_on(self, error: openai.APIStatusError, trouble: str) -> str | None:
        """How this one call ends, or None to try again. Raises what would befall every call."""
        status, complaint = error.status_code, f"{error.code} {error.type} {_message(error)}".lower()
        if status == 401:  # its message quotes part of the key
            raise self._problem("rejected the key. Set OPENAI_API_KEY to a valid one")
        if status == 402 or "insufficient_quota" in complaint:
            raise self._problem("says that the quota is used up. Add credit")
        if _CUT_OFF in complaint:
            return "cut_off"
        if status == 413 or any(words in complaint for words in _TOO_LONG) and status in (400, 422, 500):
            return "too_long"
        if status == 429 and _OVER_LIMIT in complaint:
            return "too_long"
        if any(words in complaint for words in _FILTERED):
            return "refusal"
        if status in (408, 409, 429) or status >= 500:
            return None
        raise self._problem(f"rejected the call ({trouble}). Check --judge, --base-url and --max-tokens")

    def _asked_wait(self, error: openai.APIStatusError) -> float:
        asked = _retry_after(error.response.headers)
        if asked > self.patience.longest_wait:
            raise self._problem(f"asks for a wait of {asked:.0f} seconds")
        return asked

    def _pause(self, asked: float, trouble: str) -> None:
        """Hold back every call. Under a tight limit one call may lose its turn to the others many times,
        so what counts is how long it is since any of them got through."""
        now = time.monotonic()
        self._limited_since = since = self._limited_since or now
        lasted = now - since
        if lasted > self.patience.longest_wait:
            raise self._problem(f"has let no call through for {lasted:.0f} seconds ({trouble})")
        unasked = min(max(lasted, 4 * self.patience.backoff), 60)  # limits are counted by the minute
        with self._lock:
            self._resume_at = max(self._resume_at, now + (asked or unasked))

    def _problem(self, what: str) -> UserError:
        return UserError(
            f"The judge at {self.endpoint.address} {what}. "
            "The verdicts so far are stored, and the same command goes on from them."
        )


def _start(ask: Callable[[], JudgeReply]) -> futures.Future[JudgeReply]:
    """In a daemon thread. Python waits for a pool's threads, so Ctrl-C would wait for the server."""
    future: futures.Future[JudgeReply] = futures.Future()

    def run() -> None:
        try:
            future.set_result(ask())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _message(error: openai.APIStatusError) -> str:
    body = error.body
    return str(body.get("message") or body if isinstance(body, dict) else body)


def _retry_after(headers: Any) -> float:
    """The seconds that the server asks for; 0 if it names none that can be read."""
    try:
        if "retry-after-ms" in headers:
            return max(0.0, float(headers["retry-after-ms"]) / 1000)
        text = headers.get("retry-after", "0")
        return max(0.0, parsedate_to_datetime(text).timestamp() - time.time() if ":" in text else float(text))
    except ValueError:
        return 0.0
