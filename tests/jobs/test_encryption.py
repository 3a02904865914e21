"""Nobody between two nodes reads or alters a job's messages."""

import re
import sys

import pytest

from harness import MPICH5, OPENMPI4, PROGRAMS, WEFT, run

DAMAGE = "the network between the two damages the bytes that it carries"


def by_rank(first, second):
    """The words that give each of MPICH's two ranks a variable of its own."""
    return [
        "sh",
        "-c",
        'if [ "$PMI_RANK" = 0 ]; then export "$0"; else export "$1"; fi; shift; exec "$@"',
        first,
        second,
    ]


def packets_with_payload(mpi, *before):
    job = [*mpi.launch(2, 1), *before, WEFT, "exec", mpi.compile("marked_payload.c")]
    result = run([sys.executable, PROGRAMS / "capture.py", "in plain words", *job], nodes=2)
    captured, found = map(int, re.search(r"captured (\d+) bytes, with the text in (\d+)", result.stdout).groups())
    assert captured > 100_000 and result.paths == {"tcp"}, result
    return found


def test_a_capture_shows_no_payload(mpi):
    assert packets_with_payload(mpi) == 0


def test_encryption_is_off_only_where_both_ends_say_so():
    assert packets_with_payload(MPICH5, *by_rank("FI_WEFT_ENCRYPT=no", "FI_WEFT_ENCRYPT=yes")) == 0
    assert packets_with_payload(MPICH5, *by_rank("FI_WEFT_ENCRYPT=no", "FI_WEFT_ENCRYPT=No")) > 0


def test_job_survives_a_thousand_damaged_packets(tmp_path):
    job = [*OPENMPI4.launch(2, 2), WEFT, "exec", OPENMPI4.compile("checked_traffic.c")]
    result = run([PROGRAMS / "damage_packets", 1, "0 7 40 200", 1000, *job], nodes=2, cwd=tmp_path, timeout=150)
    assert result.stdout.count("rounds are right") == 4, result
    assert int(re.search(r"(\d+) packets were damaged", result.stdout)[1]) >= 1000, result
    assert sum(map(int, re.findall(r"(\d+) damaged$", result.stderr, re.MULTILINE))) > 100, result
    assert 1 <= result.stderr.count("were damaged on their way") <= 4, result


def test_a_path_that_damages_everything_is_named(tmp_path):
    job = [*MPICH5.launch(2, 1), WEFT, "exec", MPICH5.compile("marked_payload.c")]
    result = run([PROGRAMS / "damage_packets", 100, "0", 10**6, *job], nodes=2, cwd=tmp_path, check=False)
    assert result.returncode != 0 and DAMAGE in result.stderr, result


def test_a_buffer_that_changes_while_it_is_sent_costs_at_most_one_connection():
    result = OPENMPI4.run([OPENMPI4.compile("marked_payload.c"), "changing"], nodes=2, ranks_per_node=1)
    assert sum(map(int, re.findall(r"(\d+) damaged$", result.stderr, re.MULTILINE))) <= 1, result


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"\xef\xbb\xbfsesame\r\n", None),
        (b"barley\n", "FI_WEFT_KEY differs"),
        (b"\n", "holds no key"),
        ("sesame".encode("utf-16"), "is saved as UTF-16"),
    ],
)
def test_a_key_file_stands_for_the_key(content, complaint, tmp_path):
    (tmp_path / "key").write_bytes(content)
    keys = by_rank(f"FI_WEFT_KEY_FILE={tmp_path}/key", "FI_WEFT_KEY=sesame")
    job = [*MPICH5.launch(2, 1), *keys, WEFT, "exec", MPICH5.compile("marked_payload.c")]
    result = run(job, nodes=2, check=not complaint)
    assert (result.returncode != 0 and complaint in result.stderr) if complaint else result.paths == {"tcp"}, result
