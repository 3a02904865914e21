"""capture.py TEXT COMMAND...: runs the command, and counts the bytes on eth0 and the packets that hold the text."""

import socket
import subprocess
import sys

ALL_PROTOCOLS = 3

with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ALL_PROTOCOLS)) as tap:
    tap.bind(("eth0", 0))
    tap.settimeout(0.1)
    total = found = 0
    with subprocess.Popen(sys.argv[2:]) as job:
        while True:
            try:
                packet = tap.recv(1 << 17)
            except TimeoutError:
                if job.poll() is None:
                    continue
                break
            total += len(packet)
            found += sys.argv[1].encode() in packet
print(f"captured {total} bytes, with the text in {found} packets")
sys.exit(job.returncode)
