"""What the fork server imports, so that no small job has to. Import it nowhere else."""

import gc
import os
from importlib import import_module

MODULES = (
    *("adaptlam.jobs.tune", "adaptlam.jobs.train"),
    *("adaptlam.service.rehearsal", "adaptlam.service.preview", "adaptlam.service.runner"),
    # These are imported only when they are first used.
    *("tuners.bayesian", "alembic.command", "sqlalchemy.orm", "sqlalchemy.dialects.sqlite"),
    *("tensorboardX", "matplotlib.backends.backend_svg"),
)

# A job has one core, and a pool of threads would not survive the fork.
os.environ.update({f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")})
os.environ.pop("ADAPTLAM_TOKEN", None)
for name in MODULES:
    import_module(name)
# Otherwise each job's collector would visit all these objects, and so copy their memory.
gc.freeze()
