"""For tests of what a job searches and keeps, and not of where its trials run."""

from unittest.mock import patch

from tuners.search import in_process

# A test's decorator. Each stage would start a worker, which spends seconds importing PyTorch. The
# trials are still pickled as for Ray, and a population still runs there.
without_workers = patch(
    "tuners.runner.on_ray", lambda factory, search, resources: in_process(factory, search)
)
