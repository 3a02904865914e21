"""`weft exec --report` under real launchers."""

import json

import pytest

from harness import MPICH5, OPENMPI4, OPENMPI5, WEFT, run
from launchers import HYDRA, MPIRUN4, PRTERUN, SRUN_PMI2, SRUN_PMIX, name_of

RING_BYTES = 100 * 1000


def record(tmp_path, launcher, mpi, trouble="none", **options):
    """Gives the job's result, its report and the summary."""
    path = tmp_path / "job.json"
    result = launcher.run("--all-traffic", "--report", path, mpi.compile("troubled_job.c"), trouble, **options)
    assert [file.name for file in tmp_path.iterdir()] == [path.name], result
    return result, json.loads(path.read_text()), run([WEFT, "report", path]).stdout


@pytest.mark.parametrize(
    ("launcher", "mpi"),
    [
        (MPIRUN4, OPENMPI4),
        (MPIRUN4, MPICH5),
        (PRTERUN, OPENMPI5),
        (HYDRA, MPICH5),
        (HYDRA, OPENMPI4),
        (SRUN_PMI2, MPICH5),
        (SRUN_PMIX, OPENMPI4),
    ],
    ids=name_of,
)
def test_one_file_has_every_rank_and_what_it_sent(tmp_path, launcher, mpi):
    result, report, summary = record(tmp_path, launcher, mpi)
    ranks = [(report["nodes"][rank["node"]]["host"], rank["state"]) for rank in report["ranks"]]
    assert ranks == [(host, "finished") for host in ("n1", "n1", "n2", "n2")], result
    heavy = {(row, column): sent for row, column, sent in report["cells"] if sent >= RING_BYTES}
    assert sorted(heavy) == [(0, 1), (1, 2), (2, 3), (3, 0)]
    assert max(heavy.values()) < 1.2 * RING_BYTES
    assert sum(report["sizes"][2:4]) == 400
    assert sum(report["sizes"]) == sum(path["messages"] for path in report["paths"].values())
    assert report["paths"]["tcp"]["bytes"] == result.total("sent_bytes", "tcp")
    assert "4 ranks on 2 nodes" in summary


def test_needs_no_shared_file_system_and_follows_the_placement(tmp_path):
    # Each node has a $TMPDIR of its own.
    start = [*MPIRUN4.launch(cyclic=True), WEFT, "exec", "--report", "/run/weft/tmp/job.json"]
    script = '"$@" && cat /run/weft/tmp/job.json'
    result = run(["sh", "-c", script, "sh", *start, OPENMPI4.compile("troubled_job.c")], nodes=2)
    report = json.loads(result.stdout)
    assert [rank["node"] for rank in report["ranks"]] == [0, 1, 0, 1]
    # The groups are ranks 0, 2, 1 and 3.
    assert [cell[:2] for cell in report["cells"] if cell[2] >= RING_BYTES] == [[0, 2], [1, 3], [2, 1], [3, 0]]


@pytest.mark.parametrize(("launcher", "mpi"), [(MPIRUN4, OPENMPI4), (HYDRA, MPICH5)], ids=name_of)
def test_a_killed_rank_is_missing_and_the_counts_stay(tmp_path, launcher, mpi):
    result, report, summary = record(tmp_path, launcher, mpi, "kill", check=False)
    assert result.returncode != 0, result
    assert (report["ranks"][3]["state"], report["ranks"][3]["signal"]) == ("missing", 9)
    assert sum(report["sizes"][2:4]) == 400
    assert "Missing, killed by a signal" in summary


@pytest.mark.parametrize(
    ("launcher", "mpi", "trouble"),
    [(MPIRUN4, OPENMPI4, "fail"), (MPIRUN4, OPENMPI4, "abort"), (HYDRA, MPICH5, "abort")],
    ids=name_of,
)
def test_a_failed_rank_keeps_its_status(tmp_path, launcher, mpi, trouble):
    result, report, summary = record(tmp_path, launcher, mpi, trouble, check=False)
    assert result.returncode != 0, result
    assert (report["ranks"][3]["state"], report["ranks"][3]["status"]) == ("failed", 3)
    assert "Failed: rank" in summary
    assert "carried nothing" not in summary
    assert "waited for" not in summary


@pytest.mark.parametrize(
    ("trouble", "env", "finding"),
    [
        ("slow", {}, "The others waited for rank 1."),
        ("flood", {}, "Most messages arrived unexpected, before their receives, at rank 0"),
        ("none", {"FI_WEFT_SHM": "no"}, "Ranks 0 and 1 went over TCP inside n1."),
    ],
    ids=["slow", "flood", "tcp"],
)
def test_findings_of_real_jobs(tmp_path, trouble, env, finding):
    assert finding in record(tmp_path, MPIRUN4, OPENMPI4, trouble, slots=(2,), env=env)[2]


@pytest.mark.parametrize(("name", "cause"), [("precious.txt", "does not replace it"), ("absent/job.json", "No such")])
def test_a_file_that_cannot_be_used_is_refused_once_before_the_program_runs(tmp_path, name, cause):
    (tmp_path / "precious.txt").write_text("results")
    result = HYDRA.run("--report", tmp_path / name, "echo", "started", check=False)
    assert result.returncode != 0, result
    assert result.stderr.count(cause) == 1, result
    assert "started" not in result.stdout
    assert (tmp_path / "precious.txt").read_text() == "results"


def test_without_a_launcher_the_job_is_one_rank(tmp_path):
    result = run([WEFT, "exec", "--report", tmp_path / "job.json", "sh", "-c", "echo out; exit 7"], check=False)
    assert (result.returncode, result.stdout) == (7, "out\n"), result
    assert [rank["status"] for rank in json.loads((tmp_path / "job.json").read_text())["ranks"]] == [7]
