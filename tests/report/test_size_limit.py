import json
import re
import zipfile

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from tests.events import FIXTURES, benchmark, compilation, launch, write_trace
from tests.links import broken_links
from tritonparse.cli import main
from tritonparse.errors import OutputError
from tritonparse.files import list_files
from tritonparse.report import build_report
from tritonparse.report.size_limit import DetailKind


def size_of(folder):
    return sum((folder / name).stat().st_size for name in list_files(folder))


def paths_in(value):
    return set(re.findall(r'"(kernels/[^"#]+)', json.dumps(value)))


@pytest.fixture(scope="module")
def whole(two_kernels, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    build_report(two_kernels, out)
    return out


@pytest.fixture(scope="module")
def least(two_kernels, tmp_path_factory):
    with pytest.raises(OutputError, match="the folder needs") as refusal:
        build_report(two_kernels, tmp_path_factory.mktemp("none"), max_size=1000)
    return int(re.search(r"(\d+)kB$", str(refusal.value))[1]) * 1000


def test_a_report_that_fits_is_untouched(two_kernels, whole, tmp_path):
    report = build_report(two_kernels, tmp_path, max_size=size_of(whole))
    assert (size_of(tmp_path), "left_out" in report.facts) == (size_of(whole), False)


def test_the_pages_of_a_real_recording_are_written_again_with_less(tmp_path):
    recording = FIXTURES.parents[1] / "examples/recording"
    report = build_report(recording, tmp_path, max_size=3_000_000)
    assert report.facts["left_out"] and size_of(tmp_path) <= 3_000_000
    assert any("prologue" in page.read_text() for page in tmp_path.glob("kernels/*/*.html"))


@pytest.mark.parametrize("share", [0.95, 0.7, 0.45, 0.1, 0])
def test_every_budget_is_met_and_nothing_dangles(two_kernels, whole, least, tmp_path, share):
    budget = int(least + share * (size_of(whole) - least))
    report = build_report(two_kernels, tmp_path, max_size=budget)
    assert 0.5 * budget < size_of(tmp_path) <= budget
    assert broken_links(tmp_path) == []
    assert report.facts == json.loads((tmp_path / "report.json").read_text())
    assert paths_in(report.facts) <= set(list_files(tmp_path))
    *gone, _ = left_out = report.facts["left_out"]
    assert all(item["left_out"] == item["of"] for item in gone)
    index = (tmp_path / "index.html").read_text()
    for text in (index, (tmp_path / "summary.md").read_text()):
        assert all(item["what"][1:] in text for item in left_out)
    search = json.loads(re.search(r'id="search-index">([^<]*)', index)[1])
    for kernel in search:
        for _, page, anchor, _ in kernel["opcodes"]:
            assert f"id={anchor}" in (tmp_path / kernel["folder"] / kernel["pages"][page]).read_text()


def test_the_least_size_is_the_least(two_kernels, least, tmp_path):
    with pytest.raises(OutputError, match="too little"):
        build_report(two_kernels, tmp_path, max_size=least - 1000)


def test_discarded_candidates_go_first(tmp_path):
    events = [
        compilation("a"),
        compilation("b", block=64),
        benchmark("a"),
        benchmark("b", block=64),
        launch("a"),
    ]
    trace = write_trace(tmp_path / "t.ndjson", events)
    build_report(trace, tmp_path / "out")
    facts = build_report(trace, tmp_path / "out", max_size=size_of(tmp_path / "out") - 5000).facts
    used, discarded = facts["kernels"][0]["variants"]
    assert (discarded["discarded"], discarded["page"], discarded["reproducers"]) == (True, None, [])
    assert used["page"]
    assert used["stages"]["ttir"]["file"]


def test_the_folder_stays_whole_when_a_package_is_cut(two_kernels, whole, tmp_path):
    packages = {"zip": tmp_path / "r.zip", "single_file": tmp_path / "r.html"}
    build_report(two_kernels, tmp_path / "out", **packages)
    for option, path in packages.items():
        budget = path.stat().st_size - 1
        build_report(two_kernels, tmp_path / "out", max_size=budget, **{option: path})
        assert path.stat().st_size <= budget
        assert size_of(tmp_path / "out") == size_of(whole)
    zipfile.ZipFile(packages["zip"]).extractall(tmp_path / "sent")
    assert json.loads((tmp_path / "sent/tritonparse-report/report.json").read_text())["left_out"]
    assert broken_links(tmp_path / "sent") == []


def test_cutting_does_not_harm_the_next_build(two_kernels, whole, tmp_path):
    out = tmp_path / "out"
    build_report(two_kernels, out, max_size=size_of(whole) // 2)
    build_report(two_kernels, out)
    assert size_of(out) == size_of(whole)


def test_a_cut_baseline_is_not_called_unchanged(two_kernels, whole, tmp_path):
    build_report(two_kernels, tmp_path / "cut", max_size=int(size_of(whole) * 0.9))
    report = build_report(two_kernels, tmp_path / "new", baseline=tmp_path / "cut", fail_on="regression")
    assert (report.tripped, "after --max-size" in report.warnings[0]) == ([], True)
    assert '"code_changed": null' in json.dumps(report.facts["comparison"])


def test_the_smallest_report_joins_a_front_page(two_kernels, least, tmp_path):
    build_report(FIXTURES / "hopper-products.ndjson.gz", tmp_path / "a", max_size=200_000)
    build_report(two_kernels, tmp_path / "b", max_size=least)
    result = CliRunner().invoke(main, ["index", str(tmp_path)], catch_exceptions=False)
    assert (result.exit_code, "skipped" in result.output, broken_links(tmp_path)) == (0, False, [])


@pytest.mark.slow
def test_a_page_without_some_panes_still_links_the_rest(two_kernels, whole, tmp_path, visit):
    facts = build_report(two_kernels, tmp_path, max_size=int(size_of(whole) * 0.8)).facts
    page = visit(tmp_path / facts["kernels"][0]["variants"][0]["page"])
    page.click("label:text-is('LLIR')")
    expect(page.locator(".pane[data-stage=llir]")).to_contain_text("Left out to keep the report small")
    page.locator(".source p[class^=s] code").last.click()
    expect(page.locator(".pane[data-stage=ttgir] .lit").first).to_be_visible()


def test_the_docs_state_the_order(request):
    text = (request.config.rootpath / "docs/sharing.md").read_text()
    assert [what.lower() for what in re.findall(r"^\d+\. (.+)", text, re.MULTILINE)] == [
        kind.value.lower() for kind in DetailKind
    ]
