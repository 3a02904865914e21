"""`weft report` on stored, damaged and made-up files, and its page in a browser."""

import html
import json
import re

import pytest

from harness import SOURCE, WEFT, require, run

# A release has written this file. Never change it: every later one must open it.
VERSION_1 = SOURCE / "tests/jobs/reports/version-1.json"
HOSTILE = '</script><img src=x onerror="document.body.dataset.broken=1"><!--\x1b[2J&amp;REPORT_DATA'
LINK = dict.fromkeys(
    ["sent_bytes", "received_bytes", "connections", "breaks", "failovers", "resumes", "damaged", "retransmissions"], 0
)


def stored():
    return json.loads(VERSION_1.read_text())


def summarise(tmp_path, content, *options, check=True):
    path = tmp_path / "job.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return run([WEFT, "report", path, *options], check=check)


def made_up(ranks=4096, per_node=64):
    """A large job in which every group sends to every other."""
    report = stored()
    report["nodes"] = [{"host": f"n{node}", "links": {"eth0": LINK}} for node in range(ranks // per_node)]
    report["ranks"] = [report["ranks"][0] | {"node": rank // per_node} for rank in range(ranks)]
    report["ranks_per_group"] = ranks // 256
    report["cells"] = [
        [row, column, 10**9 // (1 + abs(row - column)) ** 2] for row in range(256) for column in range(256)
    ]
    return report


def page_of(tmp_path, report):
    """The page after its script has run."""
    summarise(tmp_path, report, "--html", tmp_path / "job.html")
    browser = [require("/usr/bin/chromium"), "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile"]
    return run([*browser, "--dump-dom", (tmp_path / "job.html").as_uri()]).stdout


def test_a_report_of_version_1_opens_whole(tmp_path):
    assert run([WEFT, "report", VERSION_1]).stdout == VERSION_1.with_suffix(".txt").read_text()
    run([WEFT, "report", VERSION_1, "--html", tmp_path / "job.html"])
    data = re.search(r'id="data">(.*?)</script>', (tmp_path / "job.html").read_text(), re.DOTALL)[1]
    assert json.loads(data)[0] == stored()


def test_a_report_that_a_tool_has_rewritten_reads_the_same(tmp_path):
    text = "\ufeff" + json.dumps(stored() | {"later_field": 1}, indent=2, sort_keys=True).replace("\n", "\r\n")
    assert summarise(tmp_path, text.encode()).stdout == VERSION_1.with_suffix(".txt").read_text()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (VERSION_1.read_bytes()[:12], "is cut short"),
        (VERSION_1.read_bytes()[:-9], "is cut short"),
        (b"\x7fELF\x00\xff", "is no report of weft's"),
        ({"processes": []}, "is no report of weft's"),
        (stored() | {"version": 2}, "is a report of version 2"),
        (stored() | {"cells": [[0, 99, 1]]}, "a cell lies outside the job"),
        (stored() | {"nodes": []}, "node, neighbour or state that does not exist"),
        (stored() | {"ranks": "many"}, "is damaged"),
        (b'{"format":"weft-report","x":' + b"[" * 100000, "nested too deeply"),
    ],
    ids=range(10),
)
def test_a_cut_or_foreign_file_gets_a_clear_error(tmp_path, content, cause):
    result = summarise(tmp_path, content, check=False)
    assert (result.returncode, result.stdout) == (1, ""), result
    assert cause in result.stderr


def test_findings_about_links(tmp_path):
    report = stored()
    busy = LINK | {"sent_bytes": 1 << 30, "retransmissions": 5000, "resumes": 6}
    report["nodes"][0]["links"] = {"eth0": busy, "eth1": LINK}
    summary = summarise(tmp_path, report).stdout
    assert "The link eth1 carried nothing on node n1" in summary
    assert re.search(r"TCP retransmitted 50\d\d segments .* the most on eth0 of n1", summary)
    assert "were resumed 3 times" in summary


def test_4096_ranks_give_a_short_summary_and_a_page_in_which_names_stay_text(tmp_path):
    report = made_up()
    report["command"] = report["nodes"][0]["host"] = HOSTILE
    for rank in report["ranks"][:100]:
        rank.update(state="missing", signal=9)
    summary = summarise(tmp_path, report).stdout
    assert len(summary.splitlines()) < 25
    assert "ranks 0, 1, 2, 3 and 96 more" in summary
    assert "\x1b" not in summary

    page = page_of(tmp_path, report)
    assert '<body data-drawn="4096">' in page
    assert "<img" not in page
    assert html.unescape(re.search(r'<h1 id="command">(.*?)</h1>', page)[1]) == HOSTILE
    assert (tmp_path / "job.html").stat().st_size < 3 << 20


def test_the_page_never_replaces_its_report(tmp_path):
    result = summarise(tmp_path, stored(), "--html", tmp_path / "job.json", check=False)
    assert "would replace the report" in result.stderr
    assert json.loads((tmp_path / "job.json").read_text()) == stored()


@pytest.mark.parametrize(
    "command", [["doctor"], ["doctor", "--json"], ["inspect", "--json"], ["env"], ["report", VERSION_1]], ids=range(5)
)
def test_output_that_cannot_be_written_is_a_failure(command):
    result = run(["sh", "-c", '"$@" >/dev/full', "sh", WEFT, *command], check=False)
    assert result.returncode == 1, result
    assert "cannot write the output: No space left on device" in result.stderr
