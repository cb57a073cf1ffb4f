"""``python -m tidegauge.flows.temporary HOST PORT``: a Prefect API with no scheduler or pages.

Prefect's own launcher for this first imports the whole server into the process that waits for it.
"""

import os
import sys

from tidegauge.config.process import spare_the_collector

_SETTINGS = {
    # Registering block types imports every installed integration, and only the pages list them.
    # Saving a block registers its type anyway.
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    # With this in place of an argument, the server's own clients reuse its app and build no other.
    "PREFECT__SERVER_EPHEMERAL": "1",
}

if __name__ == "__main__":
    spare_the_collector()
    os.environ.update(_SETTINGS)
    import uvicorn
    from prefect.server.api.server import create_app

    host, port = sys.argv[1:]
    uvicorn.run(create_app(), host=host, port=int(port), log_level="error", lifespan="on")
