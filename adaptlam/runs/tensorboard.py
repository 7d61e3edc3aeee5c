"""Logs for TensorBoard, written as training goes.

Each point has a file of its own: a bucket cannot append, and a trial that is run again then
replaces its points instead of doubling them.
"""

import struct
import time

from adaptlam.runs import rundir
from adaptlam.runs.rundir import RunDir
from adaptlam.runs.trials import TrialRow, candidate_of, round_of


def log(run: RunDir, name: str, row: TrialRow) -> None:
    """`name` is what TensorBoard calls the run."""
    from tensorboardX.proto import event_pb2, summary_pb2
    from tensorboardX.record_writer import masked_crc32c

    details, candidate = round_of(row), candidate_of(row.point)
    if details.curve is None:
        return
    points = {f"loss/{loss}": value for loss, value in details.curve.losses.items()}
    points |= {"return": details.curve.mean_return, "score": row.score}
    # An adaptive or replayed λ is reported only at the end, and the report draws it.
    if not (candidate.adaptive or candidate.schedule):
        points["lambda"] = candidate.lam
    values = [{"tag": tag, "simple_value": v} for tag, v in points.items() if v is not None]
    summary = summary_pb2.Summary(value=values)
    event = event_pb2.Event(wall_time=time.time(), step=details.step, summary=summary)
    content = event.SerializeToString()
    framed = (struct.pack("<Q", len(content)), content)
    run.folder.write(
        f"{rundir.TENSORBOARD}/{name}/events.out.tfevents.{details.step:010d}",
        b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in framed),
    )
