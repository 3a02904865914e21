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


def test_open_mpi_4_has_every_window_between_nodes():
    modes = ["fence", "lock", "accumulate", "dynamic"]
    result = OPENMPI4.run([OPENMPI4.compile("windows.c"), ",".join(modes), 5], nodes=2)
    assert_modes_are_right(result, modes)
    assert result.paths == {"shm", "tcp"}, result


def test_open_mpi_4_has_dynamic_windows_with_many_threads_on_one_node():
    result = OPENMPI4.run([OPENMPI4.compile("threaded_window.c")])
    assert (result.stdout.count("the window is right"), result.paths) == (2, {"shm"}), result


def test_open_mpi_4_gives_python_rma_windows_with_many_threads_between_nodes():
    modes = ["fence", "lock", "accumulate"]
    python = ["/usr/bin/python3", "-c", "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"]
    result = OPENMPI4.run([*python, OPENMPI4.compile("windows.c"), ",".join(modes), 5, "multiple"], nodes=2)
    assert_modes_are_right(result, modes)
    assert result.total("one_sided_operations", "tcp") > 0, result


def test_shared_windows_still_work(mpi):
    assert "tcp" in run_windows(mpi, "shared", exec_options=[]).paths
