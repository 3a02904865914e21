"""Every program forms one job under every launcher, and knows its place in it."""

import dataclasses
import json

import pytest

from harness import MPICH5, WEFT, run
from launchers import HYDRA, LAUNCHERS, MPIRUN4, PRTERUN, SRUN_PMI2, SRUN_PMIX, assert_one_job, client, name_of

TWO_AND_TWO = ["n1", "n1", "n2", "n2"]


@pytest.mark.parametrize("program", ["mpich5", "openmpi4", "openmpi5", "pmi2"])
@pytest.mark.parametrize("launcher", LAUNCHERS, ids=name_of)
def test_pair_is_one_job(launcher, program):
    result = launcher.run(client(program))
    assert_one_job(result, TWO_AND_TWO)
    if program != "pmi2":
        assert "tcp" in result.paths, result


def test_pmix_program_under_hydra():
    assert_one_job(HYDRA.run(client("pmix")), TWO_AND_TWO)


@pytest.mark.parametrize("launcher", [HYDRA, SRUN_PMIX], ids=name_of)
def test_pmix_get_needs_no_fence(launcher):
    assert_one_job(launcher.run(client("pmix"), "unfenced"), TWO_AND_TWO)


def test_slurms_ring_and_network_attribute():
    assert_one_job(HYDRA.run(client("pmi2"), "extensions"), TWO_AND_TWO)


def test_open_mpi_that_would_start_without_a_fence():
    settings = {"pmix_base_async_modex": 1, "pmix_base_collect_data": 0, "async_mpi_init": 1}
    variables = {f"OMPI_MCA_{name}": value for name, value in settings.items()}
    assert_one_job(HYDRA.run(client("openmpi5"), slots=(1, 1), env=variables), ["n1", "n2"])


def test_bridge_keeps_where_libpmix_is_installed():
    places = {"PMIX_PREFIX": "/a", "PMIX_LIBDIR": "/b", "PMIX_PKGLIBDIR": "/c"}
    assert run([WEFT, "exec", "--pmi", "pmi1", "printenv", *places], env=places).stdout == "/a\n/b\n/c\n"


def test_hydra_reached_by_port():
    words = [*HYDRA.launch(), "-pmi-port", WEFT, "exec", client("pmix")]
    assert_one_job(run(words, nodes=2), TWO_AND_TWO)


@pytest.mark.parametrize("program", ["mpich5", "pmi2"])
@pytest.mark.parametrize(
    ("placement", "hosts"),
    [
        ({"slots": (1, 1, 1), "ranks": 2}, ["n1", "n2"]),
        ({"slots": (3, 1)}, ["n1", "n1", "n1", "n2"]),
        ({"cyclic": True}, ["n1", "n2", "n1", "n2"]),
    ],
    ids=["unused-host", "uneven", "cyclic"],
)
def test_placement_under_prterun(program, placement, hosts):
    assert_one_job(PRTERUN.run(client(program), **placement), hosts)


@pytest.mark.parametrize(("launcher", "program"), [(HYDRA, "openmpi5"), (PRTERUN, "mpich5")], ids=name_of)
def test_two_programs_in_one_job(launcher, program):
    rank = [WEFT, "exec", client(program)]
    output = run([*launcher.launch((2,), ranks=1), *rank, ":", "-n", "1", *rank]).stdout
    assert sorted(line for line in output.splitlines() if line.startswith("program")) == [
        "program 0 has rank 0",
        "program 1 has rank 1",
    ]


def test_one_rank_behind_a_tool_stays_in_the_job():
    second = [":", "-n", "1", WEFT, "exec", "nice", "-n", "1", client("mpich5")]
    result = run([*HYDRA.launch((2,), ranks=1), WEFT, "exec", client("mpich5"), *second])
    assert_one_job(result, ["n1", "n1"])


@pytest.mark.parametrize("program", ["pmi2", "pmix"])
def test_many_ranks_on_a_node(program):
    assert_one_job(HYDRA.run(client(program), slots=(32, 32)), ["n1"] * 32 + ["n2"] * 32)


def test_cyclic_placement_served_by_pmix():
    assert_one_job(HYDRA.run(client("pmix"), cyclic=True), ["n1", "n2", "n1", "n2"])


@pytest.mark.parametrize(
    ("launcher", "program"),
    [(PRTERUN, "openmpi4"), (SRUN_PMIX, "mpich5"), (HYDRA, "openmpi5"), (MPIRUN4, "pmi2")],
    ids=name_of,
)
def test_program_behind_a_script(launcher, program, tmp_path):
    script = tmp_path / "run me"
    script.write_text('#!/bin/sh\n"$1"\nexit $?\n')
    script.chmod(0o755)
    assert_one_job(launcher.run(script, client(program)), TWO_AND_TWO)


def test_script_runs_programs_of_two_protocols_in_turn():
    result = HYDRA.run("sh", "-ec", '"$0" >/dev/null; "$1"', client("pmix"), client("pmi2"))
    assert_one_job(result, TWO_AND_TWO)


def test_script_runs_where_libpmix_is_missing(tmp_path):
    (tmp_path / "libpmix.so.2").write_text("not a library")
    result = HYDRA.run("env", client("pmi2"), env={"LD_LIBRARY_PATH": tmp_path})
    assert_one_job(result, TWO_AND_TWO)
    assert result.stderr.count("libpmix.so.2 is missing") == 1


def test_script_sees_hydras_local_rank():
    assert HYDRA.run("printenv", "MPI_LOCALRANKID", slots=(1,)).stdout == "0\n"


@pytest.mark.parametrize("launcher", [HYDRA, SRUN_PMI2], ids=name_of)
def test_bridge_inside_a_bridge(launcher):
    assert_one_job(launcher.run(WEFT, "exec", client("pmix")), TWO_AND_TWO)


def test_launcher_started_by_a_bridged_script_is_the_one_to_join():
    inner = [*PRTERUN.launch(slots=(2,)), WEFT, "exec", client("pmi2")]
    assert_one_job(run([WEFT, "exec", "--pmi", "all", *inner]), ["n1", "n1"])


def test_keep_provider_leaves_open_mpi_its_shared_memory():
    only_shared_memory = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,sm"}
    result = HYDRA.run("--keep-provider", client("openmpi5"), slots=(2,), env=only_shared_memory)
    assert_one_job(result, ["n1", "n1"])
    assert not result.reports, result


def test_program_of_the_standard_abi_is_known_as_mpich():
    standard_abi = dataclasses.replace(MPICH5, name="mpich5-abi", compiler="mpicc_abi")
    report = run([WEFT, "doctor", "--json", standard_abi.compile("place_mpi.c")], check=False).stdout
    assert json.loads(report)["surveys"][0]["program"]["runtime"] == "MPICH"


def test_pmi_none_overrides_the_choice():
    result = HYDRA.run("--pmi", "none", "sh", "-c", "cat /proc/$PPID/comm", slots=(1,))
    assert result.stdout == "hydra_pmi_proxy\n"


SLURM_STEP = {"SLURM_STEP_ID": 0, "SLURM_PROCID": 0, "SLURM_NTASKS": 4, "SLURM_STEP_NUM_TASKS": 4}


def test_slurm_tasks_without_a_server_are_refused():
    words = [word if word != "--mpi=pmi2" else "--mpi=none" for word in SRUN_PMI2.launch()]
    result = run([*words, WEFT, "exec", client("openmpi5")], nodes=2, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.count("srun started 4 tasks with no PMI server") == 1, result


def test_script_without_a_server_runs_with_a_warning():
    result = run([WEFT, "exec", "echo", "ran"], env=SLURM_STEP)
    assert result.stdout == "ran\n"
    assert "--mpi=pmi2" in result.stderr


@pytest.mark.parametrize(
    "variables",
    [SLURM_STEP | {"SLURM_NTASKS": 1, "SLURM_STEP_NUM_TASKS": 1}, {"SLURM_PROCID": 0, "SLURM_NTASKS": 4}],
    ids=["one-task", "batch-script"],
)
def test_lone_slurm_process_is_not_flagged(variables):
    result = run([WEFT, "exec", client("mpich5")], env=variables)
    assert "rank 0 of 1" in result.stdout
    assert "srun" not in result.stderr
