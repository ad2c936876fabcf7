"""Each enclave's working set, and the most that all of them need at one time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from callfold.store import Enclave
from callfold.store.trace.memory_use import PageSample

# SGX1 processors reserve at most 128 MiB of protected memory (the EPC). Enclaves get 93.5 MiB.
DEFAULT_EPC_BYTES = 187 << 19


@dataclass(frozen=True)
class WorkingSet:
    """The pages of one enclave that one process touched, sampled over time."""

    enclave: Enclave
    pid: int
    samples: list[PageSample]

    @property
    def peak(self) -> PageSample:
        return max(self.samples, key=lambda sample: sample.touched_bytes)

    @property
    def median_bytes(self) -> int:
        return median_low(sample.touched_bytes for sample in self.samples)

    @property
    def is_upper_bound(self) -> bool:
        """Whether huge pages may have inflated the samples.

        One touch marks all of a huge page as used, while the EPC has only small pages.
        """
        return any(sample.huge_bytes for sample in self.samples)

    def time_over(self, epc_bytes: int) -> int:
        return sum(sample.duration for sample in self.samples if sample.touched_bytes > epc_bytes)


def working_sets(samples: Sequence[PageSample]) -> list[WorkingSet]:
    """Groups the samples by enclave and process, with the highest peak first."""
    grouped: dict[tuple[Enclave, int], list[PageSample]] = defaultdict(list)
    for sample in samples:
        grouped[sample.enclave, sample.pid].append(sample)
    found = [WorkingSet(enclave, pid, own) for (enclave, pid), own in grouped.items()]
    return sorted(found, key=lambda working_set: -working_set.peak.touched_bytes)


def combined_peak(samples: Sequence[PageSample]) -> int:
    """Returns the most bytes that all enclaves touched at one time.

    All enclaves share one EPC, so samples that overlap in time are added up. Processes that share
    an enclave may touch the same pages, so only the largest of their samples counts.
    """
    under_way: list[PageSample] = []
    peak = 0
    for sample in sorted(samples, key=lambda sample: sample.start):
        under_way = [*(other for other in under_way if other.end > sample.start), sample]
        largest: dict[Enclave, int] = defaultdict(int)
        for other in under_way:
            largest[other.enclave] = max(largest[other.enclave], other.touched_bytes)
        peak = max(peak, sum(largest.values()))
    return peak
