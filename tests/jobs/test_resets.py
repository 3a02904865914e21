"""A job that checks its data sees nothing of broken connections."""

import re

from harness import PROGRAMS, SOAK, WEFT, assert_paths_follow_placement, run

RESETS = 1000 if SOAK else 200


def test_job_survives_connection_resets(mpi, tmp_path):
    job = [*mpi.launch(2, 2), WEFT, "exec", "--all-traffic", mpi.compile("checked_traffic.c")]
    result = run([PROGRAMS / "reset_connections", RESETS, *job], nodes=2, cwd=tmp_path, timeout=150)
    assert result.stdout.count("rounds are right") == 4, result
    assert int(re.search(r"(\d+) resets", result.stdout)[1]) >= RESETS, result
    assert_paths_follow_placement(result)
    assert result.total("received_bytes", "tcp") == result.total("sent_bytes", "tcp"), result
