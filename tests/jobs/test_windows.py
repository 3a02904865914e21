"""MPI windows on 2 x 2 ranks."""

import pytest

from harness import MPICH5, OPENMPI4, OPENMPI5

ROUNDS = 50


def run_windows(mpi, mode, **options):
    result = mpi.run([mpi.compile("windows.c"), mode, ROUNDS], nodes=2, **options)
    assert result.stdout.count(f"{mode} is right") == 4, result
    return result


@pytest.mark.parametrize("mode", ["fence", "lock", "accumulate", "dynamic"])
@pytest.mark.parametrize("mpi", [MPICH5, OPENMPI5], ids=lambda mpi: mpi.name)
def test_windows_use_native_rma(mpi, mode):
    result = run_windows(mpi, mode)
    # In a round, each of four ranks does two operations or more at each of two ranks on the other node, and both
    # ends count each.
    assert result.total("one_sided_operations", "tcp") >= 32 * ROUNDS, result


def assert_modes_are_right(result, modes):
    assert [result.stdout.count(f"{mode} is right") for mode in modes] == [4] * len(modes), result


# The first is weft's osc. The second is what an Open MPI 4.1 gets that weft has no components for.
BOTH_PATHS = pytest.mark.parametrize("variables", [{}, {"OMPI_MCA_pml": "ob1"}], ids=["components", "libfabric"])


@BOTH_PATHS
def test_open_mpi_4_has_every_window_between_nodes(variables):
    modes = ["fence", "lock", "accumulate", "dynamic"]
    result = OPENMPI4.run([OPENMPI4.compile("windows.c"), ",".join(modes), 5], nodes=2, env=variables)
    assert_modes_are_right(result, modes)
    assert result.paths == {"shm", "tcp"}, result


@BOTH_PATHS
def test_open_mpi_4_has_dynamic_windows_with_many_threads_on_one_node(variables):
    result = OPENMPI4.run([OPENMPI4.compile("threaded_window.c")], env=variables)
    assert (result.stdout.count("the window is right"), result.paths) == (2, {"shm"}), result


@BOTH_PATHS
def test_open_mpi_4_gives_python_rma_windows_with_many_threads_between_nodes(variables):
    modes = ["fence", "lock", "accumulate", *([] if variables else ["dynamic"])]
    python = ["/usr/bin/python3", "-c", "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"]
    program = [*python, OPENMPI4.compile("windows.c"), ",".join(modes), 5, "multiple"]
    result = OPENMPI4.run(program, nodes=2, env=variables)
    assert_modes_are_right(result, modes)
    assert result.total("one_sided_operations", "tcp") > 0, result


def test_shared_windows_still_work(mpi):
    assert "tcp" in run_windows(mpi, "shared", exec_options=[]).paths


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("mpi", [OPENMPI4, OPENMPI5], ids=lambda mpi: mpi.name)
def test_a_dynamic_window_can_be_read_while_its_target_attaches(mpi, nodes):
    result = mpi.run([mpi.compile("busy_attach.c")], nodes=nodes, ranks_per_node=2 // nodes)
    assert "access_during_attach is right" in result.stdout, result
