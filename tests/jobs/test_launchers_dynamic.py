"""A program gets all that its own MPI's launcher offers, whatever wraps it, and its children are on weft."""

import pytest

from harness import MPICH4, OPENMPI5, WEFT, run
from launchers import HYDRA, MPIRUN4, MPIRUN5, PRTERUN, Launcher, assert_one_job, client, name_of

# The shell learns the program's name only as it runs.
HIDDEN = ["sh", "-c", '"$PROGRAM" "$@"; exit $?', "sh"]


def assert_on_weft(result, processes):
    assert len({report.process for report in result.reports}) == processes, result


# PRRTE 3 sometimes crashes when it connects the ranks of two nodes, with or without weft: connect_release() frees an
# entry past the end of its array. So its jobs here have one node.
@pytest.mark.parametrize(("launcher", "slots"), [(HYDRA, (3, 1)), (MPIRUN4, (3, 1)), (MPIRUN5, (4,))], ids=name_of)
def test_program_behind_a_script_spawns_and_connects(launcher, slots):
    program = {"PROGRAM": launcher.mpi.compile("dynamic.c")}
    result = launcher.run("--all-traffic", *HIDDEN, "spawn", "connect", slots=slots, ranks=2, cyclic=True, env=program)
    assert result.stdout == "spawn joined 4\nconnect joined 2\n", result
    assert_on_weft(result, 4)


@pytest.mark.parametrize("has_weft_env", [False, True], ids=["alone", "after-weft-env"])
@pytest.mark.parametrize(("launcher", "wrapper", "slots"), [(HYDRA, [], (1, 2)), (PRTERUN, ["env"], (3,))], ids=name_of)
def test_program_spawns(launcher, wrapper, slots, has_weft_env):
    shell = ["sh", "-c", 'eval "$("$0" env --all-traffic)"; exec "$@"', WEFT] if has_weft_env else []
    rank = [WEFT, "exec", "--all-traffic", *wrapper, launcher.mpi.compile("dynamic.c"), "spawn"]
    result = run([*shell, *launcher.launch(slots, ranks=1), *rank], nodes=len(slots))
    assert result.stdout == "spawn joined 3\n", result
    assert_on_weft(result, 3)


@pytest.mark.parametrize(("program", "slots"), [("mpich5", (1, 1)), ("openmpi4", (2,))])
def test_hidden_program_of_another_mpi_is_one_job(program, slots):
    result = MPIRUN5.run(*HIDDEN, slots=slots, env={"PROGRAM": client(program)})
    assert_one_job(result, ["n1", f"n{len(slots)}"])


@pytest.mark.parametrize("script_first", [False, True], ids=["program-first", "script-first"])
@pytest.mark.parametrize(("launcher", "slots"), [(MPIRUN5, (4,)), (HYDRA, (1, 3))], ids=name_of)
def test_program_spawns_beside_a_script(launcher, slots, script_first):
    program = launcher.mpi.compile("dynamic.c")
    ranks = [
        [WEFT, "exec", "--all-traffic", *command, "spawn"]
        for command in ([program], ["sh", "-c", '"$@"', "sh", program])
    ]
    first, second = reversed(ranks) if script_first else ranks
    words = [*launcher.launch(slots, ranks=1), *first, ":", "-n", "1", *second]
    result = run(words, nodes=len(slots))
    assert result.stdout == "spawn joined 4\n", result
    assert_on_weft(result, 4)


def test_program_beside_a_script_on_one_node_keeps_mpichs_shared_memory():
    second = [":", "-n", "1", WEFT, "exec", "sh", "-c", '"$0"', client("mpich5")]
    assert_one_job(run([*HYDRA.launch((2,), ranks=1), WEFT, "exec", client("mpich5"), *second]), ["n1", "n1"])


def test_groups_are_bridged_or_fail_in_every_member():
    result = HYDRA.run(OPENMPI5.compile("dynamic.c"), "group4", "group2", "group3", "group4")
    assert result.stdout == "group4 joined 4\ngroup2 joined 2\ngroup3 joined 0\ngroup4 joined 4\n", result
    assert "group of some of the ranks of several nodes" in result.stderr, result


def test_groups_are_bridged_in_a_job_of_one_node():
    assert HYDRA.run(OPENMPI5.compile("dynamic.c"), "group2", slots=(2,)).stdout == "group2 joined 2\n"


@pytest.mark.parametrize("options", [["-pmi-port"], ["-genv", "MPIR_CVAR_PMI_VERSION", "2"]], ids=["port", "pmi2"])
def test_mpich_spawns_over_its_other_ways_to_hydra(options):
    launch = [*Launcher("hydra", MPICH4).launch((3,), ranks=1), *options]
    result = run([*launch, WEFT, "exec", "--all-traffic", MPICH4.compile("dynamic.c"), "spawn"])
    assert result.stdout == "spawn joined 3\n", result
    assert_on_weft(result, 3)
