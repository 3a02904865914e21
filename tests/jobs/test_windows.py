"""MPI windows on 2 x 2 ranks."""

import pytest

from harness import MPICH5, OPENMPI5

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


def test_shared_windows_still_work(mpi):
    assert "tcp" in run_windows(mpi, "shared", exec_options=[]).paths
