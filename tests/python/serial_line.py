"""A serial port for tests that are not in Python: prints its path, and then sends it all of standard input."""

import os
import sys
import tty

if __name__ == "__main__":
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    print(os.ttyname(theirs), flush=True)
    with open(ours, "wb") as port:
        while chunk := os.read(sys.stdin.fileno(), 1 << 16):
            port.write(chunk)
            port.flush()
