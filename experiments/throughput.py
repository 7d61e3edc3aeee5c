"""Time per gradient step and member, beside d3rlpy when it is installed. It does not use Ray.

    python -m experiments.throughput [--device cuda] [--defaults] [--only TEXT] [--out FILE.json]

The contenders of a case take turns, so that a slow spell of the machine hits them all.
"""

import argparse
import json
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from adaptlam.data.pair import Pair
from adaptlam.settings.groups import PAPER_GRID
from adaptlam.settings.spec import Spec, make_spec
from adaptlam.training.allocator import keep_freed_memory
from adaptlam.training.features import with_features
from adaptlam.training.group import EAGER_CALLS
from adaptlam.training.pack import Member, Pack
from experiments import synthetic

PACKS = {
    1: [Member(0.5, 0)],
    7: [Member(lam, 0) for lam in PAPER_GRID],
    21: [Member(lam, seed) for lam in PAPER_GRID for seed in range(3)],
}
Steps = Callable[[int], object]


@dataclass(frozen=True)
class Case:
    algo: str
    discrete: bool
    hidden: str
    encoder: str | None = None
    stride: int = 1

    @property
    def name(self) -> str:
        kind = "discrete" if self.discrete else "continuous"
        parts = self.encoder, self.hidden, self.stride > 1 and f"stride {self.stride}"
        return f"{kind} {self.algo.upper()}, {' '.join(filter(None, parts))}"

    def pair(self) -> Pair:
        if self.encoder:
            return synthetic.pair(self.discrete, synthetic.IMAGE, 4000)
        return synthetic.pair(self.discrete)

    def spec(self, defaults: bool, **options: object) -> Spec:
        # d3rlpy's defaults: no layer norm, and ten actions from each of CQL's proposals.
        theirs = {} if defaults else {"layer_norm": False, "cql_samples": 10}
        # Only the step itself is timed.
        theirs["average_last"] = 0
        own = {"algo": self.algo, "gamma": 0.99, "hidden": self.hidden, "cql_stride": self.stride}
        return make_spec(own | {"encoder": self.encoder or "nature"} | theirs | options)


CASES = [
    *(
        Case(algo, discrete, hidden)
        for algo, discrete in (("cql", True), ("iql", False), ("cql", False))
        for hidden in ("64,64", "256,256")
    ),
    *(Case("cql", False, hidden, stride=8) for hidden in ("64,64", "256,256")),
    Case("cql", True, "512", "nature"),
    Case("cql", True, "64,64", "learned"),
]
# The paper's network, which d3rlpy lacks and a CPU takes minutes to time.
GPU_CASES = [Case("cql", True, "256", "impala")]


def milliseconds(contenders: dict[str, Steps], seconds: float, turns: int) -> dict[str, list]:
    """For each contender, its time per step in each turn."""

    def timed(steps: Steps, count: int) -> float:
        started = time.perf_counter()
        steps(count)
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return (time.perf_counter() - started) / count

    counts = {}
    for name, steps in contenders.items():
        # A GPU's first steps record its graph.
        steps(EAGER_CALLS + 1 if torch.cuda.is_initialized() else 1)
        counts[name] = max(1, round(seconds / timed(steps, max(1, int(0.05 / timed(steps, 1))))))
    found = [[1e3 * timed(contenders[n], counts[n]) for n in contenders] for _ in range(turns)]
    return dict(zip(contenders, np.transpose(found).tolist(), strict=True))


def peak_gflops(device: str) -> float:
    """The best rate of a large square matrix product."""
    side = 4096 if device == "cuda" else 1024
    a, b, out = torch.randn(3, side, side, device=device)
    product = {"peak": lambda count: [torch.mm(a, b, out=out) for _ in range(count)]}
    return 2 * side**3 / min(milliseconds(product, 0.2, 5)["peak"]) / 1e6


def flops(pair: Pair, spec: Spec) -> int:
    """In the matrix products and convolutions of one member's step."""
    pack = Pack(pair, PACKS[1], spec)
    with FlopCounterMode(display=False) as counter:
        sum(pack.algorithm.losses(pack.batch()).values()).sum().backward()
    return counter.get_total_flops()


def d3rlpy_steps(pair: Pair, spec: Spec, compiled: bool = False) -> Steps:
    """The body of its `fit`, without the logging."""
    from experiments import peer

    if compiled:
        # Past a few shapes for one function, PyTorch would stop compiling it.
        torch.compiler.reset()
    buffers = [peer.buffer(pair.target), peer.buffer(pair.source)]
    learner, mixed = peer.learner(pair, buffers, spec, 0.5, 0, compiled)
    return lambda count: [
        learner.update(mixed.sample_transition_batch(spec.batch_size)) for _ in range(count)
    ]


def measure(case: Case, arguments: argparse.Namespace) -> dict[str, Any]:
    spec = case.spec(arguments.defaults, device=arguments.device)
    pair = with_features(case.pair(), spec)
    contenders = {str(size): Pack(pair, members, spec).train for size, members in PACKS.items()}
    if find_spec("d3rlpy") and case in CASES:
        contenders["d3rlpy"] = d3rlpy_steps(pair, spec)
        if arguments.device == "cuda":
            contenders["d3rlpy compiled"] = d3rlpy_steps(pair, spec, compiled=True)
    if arguments.device == "cuda":
        contenders["21 bf16"] = Pack(pair, PACKS[21], spec.model_copy(update={"bf16": True})).train
    times = milliseconds(contenders, arguments.seconds, arguments.turns)
    each = {
        name: np.array(turns) / (1 if "d3rlpy" in name else int(name.split()[0]))
        for name, turns in times.items()
    }
    row = {
        "case": case.name,
        "ms_per_member": {name: _short(np.median(turns)) for name, turns in each.items()},
        "21_over_1": _short(np.median(21 * each["21"] / each["1"])),
        "gflops": _short(flops(pair, spec) / np.median(each["21"]) / 1e6),
    }
    if (theirs := each.pop("d3rlpy", None)) is not None:
        # Lowest, median and highest over the turns.
        row["times_d3rlpy"] = {
            name: [_short(ratio) for ratio in np.quantile(theirs / ours, [0, 0.5, 1])]
            for name, ours in each.items()
        }
    return row


def _short(value: float) -> float:
    return float(f"{value:.3g}")


def hardware(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    lines = Path("/proc/cpuinfo").read_text().splitlines() if platform.system() == "Linux" else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--defaults", action="store_true", help="adaptlam's, for both libraries")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", default="", help="run the cases whose name has this text")
    parser.add_argument("--seconds", type=float, default=0.7, help="of one turn")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    keep_freed_memory()
    if arguments.device == "cuda":
        # Importing d3rlpy turns TF32 on for the whole process, so runs without it do the same.
        torch.set_float32_matmul_precision("high")
    rows, peak = [], 0.0
    for case in CASES + (GPU_CASES if arguments.device == "cuda" else []):
        if arguments.only in case.name:
            rows.append(measure(case, arguments))
            peak = max(peak, peak_gflops(arguments.device))
            print(json.dumps(rows[-1]), flush=True)
    record = {
        "hardware": hardware(arguments.device),
        "torch": torch.__version__,
        "threads": arguments.threads,
        "peak_gflops": _short(peak),
        "share_of_peak": {row["case"]: round(row["gflops"] / peak, 3) for row in rows},
    }
    print(json.dumps(record))
    if arguments.out:
        lines = ",\n".join(map(json.dumps, rows))
        arguments.out.write_text(f'{json.dumps(record)[:-1]}, "cases": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    main()
