import os
import py_compile
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from coupled.graders.protocol import Grade, Reply
from coupled.graders.registry import make_grader
from coupled.records.errors import UserError, collect_notes
from coupled.records.question import Question

QUESTION = Question("q7", "Say it.", target="yes", meta={"weight": 2})


@pytest.fixture
def custom(tmp_path, monkeypatch):
    """Makes a grader from the text of a module in the working folder."""
    monkeypatch.chdir(tmp_path)

    def make(source, **settings):
        (tmp_path / "own_rules.py").write_text(source)
        return make_grader({"_target_": "own_rules.score", **settings})

    return make


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def score_of(grader):
    return grader.grade([Reply(QUESTION, "yes")])[0].score


def test_the_function_sees_the_reply_without_its_thinking(custom):
    grader = custom("def score(response, target): return response == target")
    texts = ["<think>no</think>yes", "no", "<think>yes"]
    assert grader.grade([Reply(QUESTION, text) for text in texts]) == [
        Grade("yes", 1),
        Grade("no", 0),
        Grade(None, 0),
    ]


def test_it_may_take_the_question_and_settings_and_give_more_than_a_score(custom):
    source = (
        "def score(r, t, question, by): return dict(score=None, answer=1, size=by * question.meta['weight'])"
    )
    assert custom(source, by=3).grade([Reply(QUESTION, "")]) == [Grade("1", None, {"size": 6})]


def test_an_edit_or_another_setting_changes_the_version(custom):
    source = "def score(r, t, by=1): return {}"
    versions = [
        custom(source.format(n), **more).version for n, more in [(0, {}), (0, {}), (1, {}), (0, {"by": 2})]
    ]
    assert versions[0] == versions[1] and len(set(versions)) == 3


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def other(): pass", "cannot be imported"),
        ("def score(response): pass", r"takes \(response, target\)"),
        ("score = 3", "must be a function"),
        ("def score(r, t): return 1 / 0", "failed on question q7: ZeroDivisionError"),
        ("def score(r, t): pass", "gave None"),
        ("def score(r, t): return 'yes'", "gave 'yes'"),
        ("def score(r, t): return float('nan')", "gave nan"),
        ("def score(r, t): return {'right': 1}", "dict with 'score'"),
        ("import os\ndef score(r, t): os._exit(3)", "crashed on question q7, with status 3"),
    ],
)
def test_a_faulty_function_is_named_and_never_scored(custom, source, message):
    with pytest.raises(UserError, match=message):
        custom(source).grade([Reply(QUESTION, "yes")])


PLAIN = "import json, numpy, coupled.errors\ndef score(r, t, timeout=1): return timeout\n"


def test_with_no_own_imports_the_version_is_the_released_one(custom, monkeypatch):
    assert custom(PLAIN).version == "custom-7d93b0cd2e0d2bf0"
    assert (
        custom(PLAIN, timeout=5).version
        == custom(PLAIN, timeout=5, _timeout_=9).version
        == "custom-c522f294eb27547b"
    )
    assert score_of(custom(PLAIN, timeout=5, _timeout_=9)) == 5
    write({"box/__init__.py": "from . import other", "box/other.py": "", "box/rules.py": PLAIN})
    assert make_grader({"_target_": "box.rules:score"}).version == "custom-ff486d3587bccea8"
    write({"lib/wheeled.py": "", "lib/wheeled-1.dist-info/RECORD": "wheeled.py,sha256=x,0\n"})
    monkeypatch.syspath_prepend("lib")
    assert custom(f"import wheeled\n{PLAIN}").version == "custom-24b7efe87dbf2ee8"


@pytest.mark.parametrize(
    ("source", "edited", "others"),
    [
        ("from near import N\ndef score(r, t): return N", "far.py", {"near.py": "from far import N"}),
        (
            "def score(r, t):\n import near\n return near.n()",
            "far.py",
            {"near.py": "def n():\n import far\n return far.N"},
        ),
        ("def score(r, t):\n from a.b import c\n return c.N", "a/d.py", {"a/b/c.py": "from ..d import N"}),
        ("def score(r, t):\n import a.b\n return a.N", "a/__init__.py", {"a/b.py": "import a.b"}),
        ("from a import score", "a/d.py", {"a/__init__.py": "from . import d\ndef score(r, t): return d.N"}),
        ("import sys\nsys.path.append('lib')\nimport far\ndef score(r, t): return far.N", "lib/far.py", {}),
        ("far = __import__('f' + 'ar')\ndef score(r, t): return far.N", "far.py", {}),
        ("import functools, far\nscore = functools.partial(lambda r, t, n: n, n=far.N)", "far.py", {}),
    ],
)
def test_an_edit_to_an_imported_module_changes_the_version_and_the_score(custom, source, edited, others):
    write({**others, edited: "N = 0", "unused.py": ""})
    py_compile.compile(edited, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    before = custom(source)
    write({"unused.py": "N = 1"})
    assert custom(source).version == before.version
    write({edited: "N = 1"})
    after = custom(source)
    assert after.version != before.version and (score_of(before), score_of(after)) == (0, 1)


def test_the_version_is_the_same_in_another_folder_and_whatever_was_imported_before(
    custom, tmp_path, monkeypatch
):
    write({"far.py": "N = 1"})
    source = "import far\ndef score(r, t): return far.N"
    version = custom(source).version
    monkeypatch.chdir(shutil.copytree(tmp_path, tmp_path.with_name("moved")))
    monkeypatch.setitem(sys.modules, "far", os)
    moved = make_grader({"_target_": "own_rules.score"})
    assert (moved.version, score_of(moved)) == (version, 1)


def test_a_module_that_the_version_cannot_cover_is_named(custom):
    write({"far.py": "N = 1"})
    with collect_notes() as notes:
        assert score_of(custom("def score(r, t): return __import__('f' + 'ar').N")) == 1
    assert "loads far" in notes[0]


@pytest.mark.parametrize("in_thread", [False, True])
@pytest.mark.parametrize("hang", ["time.sleep(99)", "re.match('(a+)+$', 'a' * 99 + 'b')"])
def test_a_function_that_hangs_is_stopped_and_its_question_named(custom, hang, in_thread):
    source = f"import os, re, time\ndef score(r, t): return os.getpid() if r == 'yes' else {hang}"
    grader, replies = custom(source, _timeout_=1), [Reply(QUESTION, "no")]
    process = int(score_of(grader))
    with pytest.raises(UserError, match="did not finish question q7 in 1 s"), ThreadPoolExecutor() as pool:
        pool.submit(grader.grade, replies).result() if in_thread else grader.grade(replies)
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)


def test_the_limit_is_for_each_reply_and_leaves_signals_to_the_function(custom):
    source = "from signal import *\nimport time\n"
    source += "def score(r, t): signal(SIGALRM, print); time.sleep(0.3); return 1"
    grader, start = custom(source, _timeout_=1.5), time.monotonic()
    with ThreadPoolExecutor() as pool:
        assert len(pool.submit(grader.grade, [Reply(QUESTION, "yes")] * 6).result()) == 6
    assert time.monotonic() - start > 1.5
    with pytest.raises(UserError, match="seconds above 0"):
        custom(source, _timeout_="long")
