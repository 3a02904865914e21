"""The programs in examples/, and the demo."""

import subprocess

from harness import BUILD, SOURCE, TRANSPOSE, TRANSPOSED, WEFT, assert_paths_follow_placement, require_namespaces, run

DEMO = SOURCE / "tools/demo"


def test_libfabric_example(tmp_path):
    program = tmp_path / "greeting"
    flags = ["-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, SOURCE / "examples/greeting.c", "-o", program, "-lfabric"], check=True)
    result = run([WEFT, "exec", program])
    assert sorted(result.stdout.splitlines()) == ["the child heard from the parent", "the parent heard from the child"]
    assert result.total("received_messages", "shm") == 2, result


def test_mpi_example(mpi):
    result = mpi.run([mpi.compile(TRANSPOSE)], nodes=2)
    assert TRANSPOSED in result.stdout, result
    assert_paths_follow_placement(result)


def paths_shown(result):
    assert TRANSPOSED in result.stdout, result
    assert "weft" in result.stdout.partition("== weft bench --quick")[2], result
    return [line.partition("   ")[2] for line in result.stdout.splitlines() if " - rank " in line]


def test_demo_on_two_nodes():
    require_namespaces()
    assert paths_shown(run([DEMO, BUILD], timeout=120)) == ["shared memory", *["TCP"] * 4, "shared memory"]


def test_demo_where_namespaces_are_refused(tmp_path):
    refusing = tmp_path / "unshare"
    refusing.write_text("#!/bin/sh\necho 'unshare: Operation not permitted' >&2\nexit 1\n")
    refusing.chmod(0o755)
    result = run(["sh", "-c", 'CI= PATH="$0:$PATH" "$@"', tmp_path, DEMO, BUILD], timeout=120)
    assert paths_shown(result) == ["shared memory"] * 6
