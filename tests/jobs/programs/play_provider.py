"""play_provider.py ANSWER_FILE COMMAND...

Runs COMMAND while serving that file on an inspection socket. With no such file, it accepts no call.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path

answer = Path(sys.argv[1])
with socket.socket(socket.AF_UNIX) as listener:
    listener.bind(f"\0weft-inspect-{os.getpid()}-played")
    listener.listen()
    listener.settimeout(30)
    command = subprocess.Popen(sys.argv[2:])
    if answer.exists():
        with listener.accept()[0] as caller:
            caller.sendall(answer.read_bytes())
    sys.exit(command.wait(timeout=30))
