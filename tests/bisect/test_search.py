import math

from hypothesis import given
from hypothesis import strategies as st

from tests.bisect.toy import commit, git, last_line, run
from tritonparse.bisect.search import in_order, narrow


def search(size, culprit, broken):
    names, asked = [str(number) for number in range(size + 1)], []

    def test(name, place):
        asked.append(int(name))
        assert place.first <= place.index == int(name) <= place.last <= place.total == size
        return "skip" if int(name) in broken else "bad" if int(name) >= culprit else "good"

    return narrow(names[0], names[-1], in_order(names), test), asked


@given(st.data())
def test_the_suspects_are_exactly_those_that_skips_leave_open(data):
    size = data.draw(st.integers(1, 60))
    culprit = data.draw(st.integers(1, size))
    broken = data.draw(st.sets(st.integers(1, size))) - {size}
    found, asked = search(size, culprit, broken)
    last_good = max(set(range(culprit)) - broken)
    first_bad = min(set(range(culprit, size + 1)) - broken)
    assert found == (str(last_good), [str(number) for number in range(last_good + 1, first_bad + 1)])
    assert len(asked) == len(set(asked))


@given(st.integers(1, 1000))
def test_it_halves(culprit):
    assert len(search(1000, culprit, set())[1]) <= math.ceil(math.log2(1000))


def test_it_steps_clear_of_a_long_broken_stretch():
    assert len(search(1000, 900, set(range(400, 600)))[1]) <= 14


def bisect_by_file(root, good, bad, status=0):
    (root.parent / "test.sh").write_text("test ! -e bug\n")
    ends = ["--good", good, "--bad", bad]
    return run(
        "bisect",
        "--triton-dir",
        root,
        "--test-script",
        "test.sh",
        "--build-command",
        ":",
        *ends,
        status=status,
    )


def test_a_culprit_on_a_merged_branch(home):
    root = home / "repository"
    first = commit(root, "first", {"a": ""})
    git(root, "checkout", "-q", "-b", "side")
    side = [commit(root, name, {name: ""}) for name in ("s1", "bug", "s3")]
    git(root, "checkout", "-q", "main")
    for name in ("m1", "m2", "m3"):
        commit(root, name, {name: ""})
    git(root, "merge", "-q", "--no-edit", "side")
    assert last_line(bisect_by_file(root, first, "main")) == f"First bad commit: {side[1]}"


def test_a_good_commit_on_a_release_branch(home):
    root = home / "repository"
    main = [commit(root, name, {name: ""}) for name in ("m0", "m1", "bug", "m3", "m4")]
    git(root, "checkout", "-q", "-b", "early", main[1])
    commit(root, "Release", {})
    git(root, "tag", "-a", "-m", "", "v1")
    assert last_line(bisect_by_file(root, "v1", "main")) == f"First bad commit: {main[2]}"

    git(root, "checkout", "-q", "-b", "late", main[3])
    commit(root, "Fix on this branch only", {"bug": None})
    assert f"forks from {main[3][:10]}, which is bad already" in bisect_by_file(
        root, "late", "main", status=1
    )


def test_shallow_and_partial_clones(home):
    origin = home / "origin"
    commits = [commit(origin, name, {name: name, "notes": name}) for name in ("a", "b", "c", "bug", "e", "f")]
    git(origin, "config", "uploadpack.allowFilter", "true")
    for name, option in (("shallow", "--depth=5"), ("partial", "--filter=blob:none")):
        git(home, "clone", "-q", option, origin.as_uri(), name)
        assert last_line(bisect_by_file(home / name, "HEAD~4", "HEAD")) == f"First bad commit: {commits[3]}"
