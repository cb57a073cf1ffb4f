"""Where a monitor's checks are logged."""

from typing import Annotated

from pydantic import Field, SecretStr

from tidegauge.config.base import Section


class Tracking(Section):
    """The MLflow server or database that gets a run for each check.

    Attributes
    ----------
    uri
        By default ``MLFLOW_TRACKING_URI``, or else a SQLite file under ``TIDEGAUGE_HOME``.
    ui_url
        Where people open MLflow, if not at ``uri``. Links in alerts begin with it.
    experiment
        By default the monitor's name.
    registered_model
        Register each check's classifier as a version of the model of this name.
    """

    uri: SecretStr | None = None
    ui_url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    experiment: Annotated[str, Field(min_length=1, max_length=250)] | None = None
    registered_model: Annotated[str, Field(pattern=r"^[^/:]{1,250}$")] | None = None
