"""Debian's HPC Challenge benchmark, judged by its own verification."""

import re

from harness import OPENMPI4, assert_paths_follow_placement, require


def test_hpcc_verifies_its_answers(tmp_path):
    # With no hpccinf.txt in its folder, hpcc takes its problem size from this many MiB a rank.
    (tmp_path / "hpccmemf.txt").write_text("Process=4\n")
    hpcc = require("/usr/bin/hpcc")
    result = OPENMPI4.run([hpcc], nodes=2, cwd=tmp_path, env={"OPENBLAS_NUM_THREADS": 1}, timeout=120)
    output = (tmp_path / "hpccoutf.txt").read_text()
    summary = dict(re.findall(r"^(\w+)=(.*)$", output, re.MULTILINE))

    assert summary["Success"] == "1"
    assert summary["CommWorldProcs"] == "4"
    assert "PASSED" in output
    assert "FAILED" not in output
    assert summary["MPIRandomAccess_Errors"] == summary["MPIRandomAccess_LCG_Errors"] == "0"
    assert float(summary["PTRANS_residual"]) == 0
    assert 0 <= float(summary["MPIFFT_maxErr"]) < 1e-12
    assert_paths_follow_placement(result)
    assert min(result.total("sent_bytes", path) for path in ("shm", "tcp")) > 1 << 20, result
