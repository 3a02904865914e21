"""`weft bench` as an instrument: what it runs, what it reports and how it fails. No test depends on a speed."""

import json
import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, CONDA, NSH, PROGRAMS, SOURCE, WEFT, require, require_namespaces, run

BRIEF = ["--rounds", "1", "--duration", "1ms", "--timeout", "60"]
WEFT_ALONE = ["--provider", "weft", "--no-limits"]


def bench(*options, before=(), **settings):
    result = run([*before, WEFT, "bench", "--json", *options], **settings)
    return result, json.loads(result.stdout)


def statuses(cell):
    return {result["name"]: result["status"] for result in cell["results"]}


def library(source, path, *libraries):
    subprocess.run(["cc", "-shared", "-fPIC", PROGRAMS / source, "-o", path, *libraries], timeout=60, check=True)
    return path


@pytest.fixture(scope="module")
def faulty_folder(tmp_path_factory):
    return library("faulty_provider.c", tmp_path_factory.mktemp("faulty") / "libfaulty-fi.so", "-lfabric").parent


def test_every_workload_and_limit_gives_a_figure():
    result, report = bench(*BRIEF, "--provider", "weft", env={"FI_PROVIDER": "tcp"})
    rows = [("latency", 8), ("rate", 8), *(("bandwidth", 1 << bits) for bits in (12, 16, 20, 24))]
    rows += [(workload, 8) for workload in ("put", "get", "fetch-add", "matching")]
    assert [(cell["path"], cell["workload"], cell["size_bytes"]) for cell in report["cells"]] == [
        *(("local", *row) for row in [*rows, ("threads", 8)]),
        *(("network", *row) for row in rows),
    ]
    results = [result for cell in report["cells"] for result in cell["results"]]
    # A machine may forbid cross-memory calls.
    assert all(one.get("median", 0) > 0 or one["name"].startswith("copy") for one in results), result
    assert {one["name"] for one in results if one["role"] == "limit"} == {
        *("cache line", "two cache lines", "ring", "copy by one side", "copy by both sides", "socket")
    }
    assert "[21/21] round 1: network matching 8 B" in result.stderr


@pytest.mark.parametrize(("workload", "higher_is_better"), [("latency", False), ("rate", True)])
def test_the_ratio_is_the_median_of_each_rounds_ratio(workload, higher_is_better):
    _, report = bench("--workload", workload, "--path", "local", "--provider", "weft,shm", "--duration", "1ms")
    (cell,) = report["cells"]
    weft, shm, _ = (result["runs"] for result in cell["results"])
    ratios = [ours / theirs if higher_is_better else theirs / ours for ours, theirs in zip(weft, shm, strict=True)]
    assert len(ratios) == 5
    assert cell["ratios"]["other"] == pytest.approx(
        {"against": "shm", "median": statistics.median(ratios), "min": min(ratios), "max": max(ratios)}
    )


def test_it_compares_with_the_providers_of_libfabric_2():
    folder = require(CONDA / "mpich/lib/libfabric.so.1").parent
    _, report = bench(*BRIEF, "--workload", "latency", "--no-limits", env={"LD_LIBRARY_PATH": folder})
    assert report["libfabric_version"].startswith("2.")
    assert [set(statuses(cell)) for cell in report["cells"]] == [{"weft", "shm", "sm2"}, {"weft", "tcp", "tcp;ofi_rxm"}]
    assert all("other" in cell["ratios"] for cell in report["cells"])


@pytest.mark.parametrize(("path", "carrier"), [("local", "shm"), ("network", "tcp")])
def test_senders_reach_one_receiver_on_the_named_path(path, carrier):
    result, _ = bench(*BRIEF, *WEFT_ALONE, "--path", path, "--workload", "rate", "--senders", "4")
    assert result.paths == {carrier}
    assert sorted(len(report.peers) for report in result.reports) == [1, 1, 1, 1, 4]


def test_bystanders_are_connected_and_their_cost_is_measured():
    result, report = bench(*BRIEF, *WEFT_ALONE, "--quiet-peers", "3", "--idle-peers", "2")
    silent = [report.path for report in result.reports if report.sent_messages == report.received_messages == 2]
    assert silent.count("shm") == 3, result
    assert silent.count("tcp") == 2 + 2, "each idle peer, and both sides towards them"
    assert report["cells"][0]["ratios"]["baseline"]["against"] == "plain weft"


def test_conditions_combine_at_odd_sizes():
    conditions = ["--rewrite", "--auto-progress", "--thread-safe"]
    _, report = bench(*BRIEF, *WEFT_ALONE, *conditions, "--workload", "Latency, rate,bandwidth", "--size", "3,70001")
    assert [statuses(cell) for cell in report["cells"]] == [{"weft": "ok", "plain weft": "ok"}] * 12


def test_cross_memory_calls_can_be_refused():
    options = ["--provider", "weft", "--path", "local", "--workload", "bandwidth", "--size", "1MiB"]
    _, report = bench(*BRIEF, *options, "--no-cross-memory")
    assert statuses(report["cells"][0]) == {
        "weft": "ok",
        "copy by one side": "refused",
        "copy by both sides": "refused",
    }


@pytest.mark.parametrize(
    ("fault", "line"),
    [
        ("crash", "faulty crashed: ended by signal 6"),
        ("hang", "faulty timed-out: no end after"),
        ("error", "faulty failed: fi_fabric: Cannot allocate memory"),
    ],
)
def test_a_faulty_provider_is_shown_and_stops_nothing(faulty_folder, fault, line):
    options = ["--provider", "faulty", "--path", "local", "--workload", "latency,get", "--timeout", "1"]
    result = run(
        [WEFT, "bench", *options, "--duration", "1ms"], env={"FI_PROVIDER_PATH": faulty_folder, "FAULT": fault}
    )
    assert line in result.stdout
    assert "faulty refused: fi_getinfo has no offer for these hints [get 8 B]" in result.stdout


def test_one_wrong_bit_is_found(tmp_path):
    env = {"LD_PRELOAD": library("garble.c", tmp_path / "garble.so"), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    options = ["--provider", "tcp;ofi_rxm", "--no-limits", "--path", "network", "--size", "100K"]
    _, report = bench(*BRIEF, *options, env=env)
    assert [statuses(cell) for cell in report["cells"]] == [{"tcp;ofi_rxm": "wrong-data"}] * 2


def test_a_failure_of_wefts_sets_the_exit_status():
    result, report = bench(*BRIEF, *WEFT_ALONE, "--workload", "latency", env={"FI_WEFT_SHM": "perhaps"}, check=False)
    assert result.returncode == 1
    assert statuses(report["cells"][0]) == {"weft": "refused"}


def test_two_hosts():
    script = f'{NSH} n2 FI_WEFT_KEY=k "$0" bench --listen n2:4000 & FI_WEFT_KEY=k "$0" "$@" && wait $!'
    options = ["--connect", "n2:4000", "--provider", "weft", "--path", "network", "--workload", "latency,rate,get"]
    result, report = bench(*BRIEF, *options, before=["sh", "-c", script], nodes=2)
    assert report["link"] == "hosts"
    assert [statuses(cell) for cell in report["cells"]] == [{"weft": "ok", "socket": "ok"}] * 3
    assert {(one.process[:2], one.peers[0][:2]) for one in result.reports} == {("n1", "n2"), ("n2", "n1")}


def test_a_listener_works_only_for_who_has_its_token(tmp_path):
    script = f"""
        {NSH} n2 "$0" bench --listen n2:4000 2>{tmp_path}/said &
        "$0" "$@" || FI_WEFT_KEY=guess "$0" "$@" ||
          env "$(grep -o 'FI_WEFT_KEY=.*' {tmp_path}/said)" "$0" "$@" && wait $!
    """
    options = ["--connect", "n2:4000", "--provider", "weft", "--path", "network", "--workload", "latency"]
    result, report = bench(*BRIEF, *options, before=["sh", "-c", script], nodes=2)
    assert "asks for a key" in result.stderr and "asks for another key" in result.stderr, result
    assert (tmp_path / "said").read_text().count("does not have this FI_WEFT_KEY") == 2
    assert statuses(report["cells"][0]) == {"weft": "ok", "socket": "ok"}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--connect n2:4000", "cannot reach n2:4000: Connection refused; is `weft bench --listen` running there?"),
        ("--listen n2:4000", "cannot listen on n2:4000: Cannot assign requested address"),
    ],
)
def test_a_host_that_will_not_do_is_named_with_the_cause(options, complaint):
    result = run([WEFT, "bench", *options.split()], nodes=2, check=False)
    assert result.returncode == 1 and complaint in result.stderr, result


@pytest.mark.parametrize(("own", "other"), [("0.0.0.0", "127.0.0.1"), ("[::1]", "[::1]")])
def test_a_listener_keeps_to_the_family_that_it_is_given(own, other):
    require_namespaces()
    script = f'export FI_WEFT_KEY=k; "$0" bench --listen "{own}:4000" & "$0" "$@" && wait $!'
    options = ["--connect", f"{other}:4000", "--provider", "weft", "--path", "network", "--workload", "latency"]
    result, report = bench(*BRIEF, *options, before=["sh", "-c", script])
    assert f"on {own}:4000" in result.stderr, result
    assert statuses(report["cells"][0]) == {"weft": "ok", "socket": "ok"}


def test_a_user_who_is_not_root_gets_a_veth_pair():
    require_namespaces()
    become = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    if os.geteuid() != 0:
        become = ["unshare", "--map-user=65534", "--map-group=65534"]
    with tempfile.TemporaryDirectory() as prefix:
        # The build tree may be in a home folder that this user cannot enter.
        Path(prefix).chmod(0o755)
        for file in (WEFT, next(BUILD.glob("lib*/**/libweft-fi.so"))):
            copy = prefix / file.relative_to(BUILD)
            copy.parent.mkdir(parents=True)
            shutil.copy(file, copy)
        result = run([*become, f"{prefix}/bin/weft", "bench", *BRIEF, *WEFT_ALONE, "--workload", "latency"])
    assert "a veth pair" in result.stdout
    assert result.paths == {"shm", "tcp"}


def test_without_namespaces_it_says_so_and_uses_loopback():
    require_namespaces()
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    result, report = bench(*BRIEF, *WEFT_ALONE, "--workload", "latency", "--path", "network", before=powerless)
    assert "is loopback with FI_WEFT_SHM=no" in result.stderr
    assert report["link"] == "loopback"
    assert result.paths == {"tcp"}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--workload speed", 'no workload "speed": choose from latency, rate'),
        ("--provider nonesuch", 'no provider "nonesuch"'),
        ("--size 2G", "from 1 byte to 1 GiB"),
        ("--size 1.5G", "from 1 byte to 1 GiB"),
        ("--size 0.0001K", "from 1 byte to 1 GiB"),
        ("--size=-1K", "from 1 byte to 1 GiB"),
        ("--size 99999EiB", "from 1 byte to 1 GiB"),
        ("--size 8 --workload matching", "always 8 bytes"),
        ("--senders 2 --workload get", "--senders is for rate and bandwidth, not get"),
        ("--duration 0", "must be above 0"),
        ("--cpus 0,99999", "cannot use CPU"),
        ("--workload threads --path network", "nothing to measure"),
        ("--connect localhost:70000", "not a number from 1 to 65535"),
    ],
)
def test_bad_options_name_their_cause(options, complaint):
    result = run([WEFT, "bench", *options.split()], check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert complaint in result.stderr


def test_sizes_are_read_as_people_type_them():
    sizes = {"8": 8, "100B": 100, "1.5K": 1536, ".5kb": 512, "2 KiB": 2048, "1.1k": 1126, "1.5MiB": 1572864}
    _, report = bench(*BRIEF, *WEFT_ALONE, "--path", "local", "--workload", "latency", "--size", ",".join(sizes))
    assert [cell["size_bytes"] for cell in report["cells"]] == list(sizes.values())


@pytest.mark.parametrize(
    ("size", "cause"),
    [
        ("big", "does not start with a number"),
        ("nan", "does not start with a number"),
        ("4X", "has an unknown unit"),
        ("1.5.2K", "has an unknown unit"),
        ("1.5", "is not a whole number of bytes"),
    ],
)
def test_what_is_no_size_is_named_with_its_cause(size, cause):
    result = run([WEFT, "bench", "--size", f"8,{size}"], check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert f'--size: "{size}" {cause}' in result.stderr


def test_the_plot_has_a_line_for_each_contender(tmp_path):
    result, _ = bench(*BRIEF, "--provider", "weft,shm", "--path", "local", "--size", "8,64K")
    (tmp_path / "sweep.json").write_text(result.stdout)
    subprocess.run([SOURCE / "tools/plot", "sweep.json", "sweep.svg"], cwd=tmp_path, timeout=120, check=True)
    picture = (tmp_path / "sweep.svg").read_text()
    for text in ("Latency inside a node", "Bandwidth inside a node", "weft", "shm", "bare: cache line"):
        assert f">{text}<" in picture
