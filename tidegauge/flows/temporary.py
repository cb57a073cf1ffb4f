"""``python -m tidegauge.flows.temporary HOST PORT``: a Prefect API with no scheduler or pages.

Prefect's own launcher for this first imports the whole server into the process that waits for it.
"""

import sys

from tidegauge.config.process import spare_the_collector

if __name__ == "__main__":
    spare_the_collector()
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, final=True)
    uvicorn.run(app, host=sys.argv[1], port=int(sys.argv[2]), log_level="error", lifespan="on")
