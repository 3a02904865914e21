import pytest

from harness import MPIS


@pytest.fixture(params=MPIS, ids=lambda mpi: mpi.name)
def mpi(request):
    """Runs a test once with each MPI."""
    return request.param
