"""Saves one turn of a `repro-bench power --traces` record as test data, with what its window must give.

usage: save_trace.py RECORD KERNEL CONTENDER ROUND > tests/bench/traces/NAME.txt
"""

import json
import sys
from pathlib import Path

import numpy as np

path, kernel, name, turn = sys.argv[1:]
record = json.loads(Path(path).read_text())
row = next(row for row in record["kernels"] if row["kernel"] == kernel)
trace = next(each for each in row["contenders"] if each["name"] == name)["traces"][int(turn)]
settle = trace.get("settle_seconds", record["pace"]["settle_seconds"])
joules, calls = np.array(trace["joules"]), np.array(trace["calls"])

changes = np.flatnonzero(np.diff(joules[:, 1]))
times = (joules[changes, 0] + joules[changes + 1, 0]) / 2
inside = (times >= settle) & (times <= calls[-1, 0])
ends = times[inside][[0, -1]]
energy = np.ptp(joules[changes + 1, 1][inside])
count = np.ptp(np.interp(ends, calls[:, 0], calls[:, 1]))

print(f"{row['description']}, by {name} on {record['notes']['device']}, driver {record['notes']['driver']}")
print(f"settle_seconds {settle} watts {energy / np.ptp(ends):.9g} joules_per_call {energy / count:.9g}")
for series in ("joules", "calls"):
    print(series, len(trace[series]), *(number for reading in trace[series] for number in reading))
