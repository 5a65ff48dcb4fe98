"""Runs a command, then prints its CPU seconds, wall seconds and peak bytes on stderr.

Linux counts a parent's size into its child's peak, so the parent has to be this small.
"""

import os
import sys
import time

start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, peak, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
