"""Long loops of small collectives, the load under which MPICH over GNI hung."""

import os

import pytest

from harness import MPICH5, SOAK, WEFT, assert_paths_follow_placement, run

ROUNDS = 100_000 if SOAK else 20_000
each_placement = pytest.mark.parametrize("nodes", [1, 2], ids=["one-node", "two-nodes"])


def run_two_ranks(mpi, nodes, **options):
    program = mpi.compile("broadcast_rounds.c")
    result = mpi.run([program, ROUNDS], nodes=nodes, ranks_per_node=2 // nodes, timeout=120, **options)
    assert f"{ROUNDS} rounds on 2 ranks" in result.stdout, result
    path = "shm" if nodes == 1 else "tcp"
    assert result.paths == {path}, result
    # A round is at least two messages for each barrier, and the broadcast.
    assert result.total("sent_messages", path) >= 5 * ROUNDS, result
    assert result.total("received_messages", path) == result.total("sent_messages", path), result
    return result


@each_placement
def test_two_ranks(mpi, nodes):
    run_two_ranks(mpi, nodes)


@each_placement
def test_mpich_on_multi_receive_buffers(nodes):
    result = run_two_ranks(MPICH5, nodes, env={"MPIR_CVAR_CH4_OFI_ENABLE_TAGGED": 0, "MPIR_CVAR_DEBUG_SUMMARY": 1})
    assert "MPIDI_OFI_ENABLE_TAGGED: 0" in result.stdout, result


def test_mpich_with_weft_as_gni():
    result = run_two_ranks(MPICH5, 2, exec_options=["--as", "gni"], env={"MPIR_CVAR_DEBUG_SUMMARY": 1})
    assert "libfabric provider: gni" in result.stdout, result


def test_four_ranks_share_two_cores(mpi):
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    job = [*mpi.launch(2, 2), WEFT, "exec", "--all-traffic", mpi.compile("broadcast_rounds.c"), 2000]
    # Ranks that spin out their time slices need some 20 ms a round, and run into this limit.
    result = run(["taskset", "-c", cores, *job], nodes=2, timeout=30)
    assert "2000 rounds on 4 ranks" in result.stdout, result
    assert_paths_follow_placement(result)
    assert min(result.total("sent_messages", path) for path in ("shm", "tcp")) >= 2000, result


def test_mpich_keeps_its_own_shared_memory_by_default():
    result = MPICH5.run([MPICH5.compile("broadcast_rounds.c"), 10], nodes=2, exec_options=[])
    assert "10 rounds on 4 ranks" in result.stdout, result
    assert result.total("sent_messages", "tcp") >= 50, result
    assert result.total("sent_messages", "shm") < 10, result


def test_lone_program_with_no_launcher(mpi):
    result = run([WEFT, "exec", mpi.compile("broadcast_rounds.c"), 10])
    assert "10 rounds on 1 ranks" in result.stdout, result
    assert "weft: " in result.stderr, result
    assert not result.paths, result
