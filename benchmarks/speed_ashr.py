"""Our estimates, sd and loss interval against ashr's posterior mean and sd, side by side."""

import resource

from peers import run_peers
from timing import best_seconds, speed_table

import shrinkwise as sw


def seconds(table, method, repeat):
    return best_seconds(lambda: sw.shrink(*table[:2], method=method).loss.interval(), repeat)


small, large = speed_table(1000), speed_table(1_000_000)
ashr = run_peers("times", [small] * 9, ["ashr"]).min()
print(f"1,000 rows: ashr {1e3 * ashr:.0f} ms")
for method in sw.methods.BY_NAME:
    ours = seconds(small, method, 9)
    print(f"  {method:15}{1e3 * ours:6.1f} ms, ratio {ashr / ours:.1f}")

ours = {method: seconds(large, method, 3) for method in ("scale-mixture", "npmle", "auto")}
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
default, normal = run_peers("times", [large], ["ashr", "ashr normal"])[0]
print(f"1,000,000 rows: ashr {default:.1f} s, with normal components {normal:.1f} s")
for (method, taken), theirs in zip(ours.items(), (normal, default, default), strict=True):
    print(f"  {method:15}{taken:6.2f} s, ratio {theirs / taken:.0f}")
print(f"our peak memory: {peak:.0f} MB")
