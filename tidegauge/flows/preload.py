"""What the warm process imports before it forks a process for each check.

Nothing here may start a pool of threads, connect or touch CUDA, since a fork would lose them.
"""

import gc
import pkgutil
from contextlib import suppress
from importlib import import_module

from tidegauge import detectors
from tidegauge.config.process import spare_the_collector
from tidegauge.detectors.jit import load_compiler
from tidegauge.flows.libraries import import_libraries
from tidegauge.report.environment import compile_templates
from tidegauge.tracking.databases import load_definitions

_MODULES = (
    *(each.name for each in pkgutil.walk_packages(detectors.__path__, "tidegauge.detectors.")),
    "tidegauge.flows.warm",
    "tidegauge.tracking.models",
    "anyio._backends._asyncio",
    "croniter",
    "mlflow.pyfunc",
    "prefect.task_engine",
    "prefect.utilities.visualization",
    "psycopg",
    "pyarrow.pandas_compat",
)

spare_the_collector()
list(import_libraries())
for _name in _MODULES:
    if not _name.endswith("_cuda"):
        with suppress(ImportError):  # A check that needs it will name the extra to install.
            import_module(_name)
compile_templates()
load_definitions()
load_compiler()
gc.freeze()  # A collection in a fork would copy every page that it visits.
