"""Find the training data of a run: the source of a logged dataset, or else a table artifact."""

import glob
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import urlparse
from urllib.request import url2pathname

from tidegauge.errors import InputError
from tidegauge.sources.formats import SUFFIXES
from tidegauge.sources.storage import File

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Dataset, DatasetInput, Run

_LINE_TO_LOG = 'mlflow.log_input(mlflow.data.from_pandas(df, source=PATH), context="training")'
_TRAINING = {"train", "training"}
_OTHER_TABLES = re.compile(
    r"y|labels?|targets?|test(ing)?|val(id|idation)?|eval(uation)?|holdout|cv|results?|metrics?"
    r"|importances?|predictions?|history|logs?|loss|report|matrix|stats|summary"
)
_TABLE_FORMATS = ("parquet", "csv", "jsonl", "arrow", "excel")
_DEEPEST_FOLDER = 3


@dataclass(frozen=True)
class Location:
    """A path or URI, and the version that was read if it is a Delta table's."""

    uri: str
    delta_version: int | None = None


def is_read_in_place(uri: str) -> bool:
    """Whether a source can read it without MLflow."""
    return uri.startswith("s3://") or not _scheme(uri)


def locate(client: "MlflowClient", run_id: str | None, version: str, folder: Path) -> Location:
    """Where the training data of that version's run is. Relative paths start at ``folder``."""

    def refusal(cause: str) -> InputError:
        return InputError(
            f"reference.model: cannot tell what {version} was trained on, since {cause}; in the "
            f"run that trains it, log one dataset with {_LINE_TO_LOG}"
        )

    if not run_id:
        raise refusal("it was not registered from a run")
    run = client.get_run(run_id)
    inputs = run.inputs.dataset_inputs if run.inputs else []
    training = [each.dataset for each in inputs if _context(each) in _TRAINING]
    datasets = training or [each.dataset for each in inputs]
    found = {_location(each, run, folder): each.name for each in datasets}
    readable = [each for each in found if isinstance(each, Location)]
    names = ", ".join(sorted(f"{each.name!r} ({each.digest})" for each in datasets))
    if training and len(readable) > 1:
        raise refusal(f"its run has several training datasets: {names}")
    if readable and (training or len(found) == 1):
        return readable[0]

    tables = _likeliest(list(_tables(client, run)))
    if len(tables) == 1:
        return Location(f"runs:/{run_id}/{tables[0]}")
    if not datasets:
        cause = "its run has no dataset"
    elif training or len(found) == 1:
        cause = f"its dataset {' or '.join(map(str, found))}"
    else:
        cause = f"none of its run's datasets has the context 'training': {names}"
    several = f"several artifacts could be the data: {', '.join(tables[:5])}"
    raise refusal(f"{cause}, and {several if tables else 'no artifact looks like training data'}")


def _context(given: "DatasetInput") -> str:
    return next((tag.value.lower() for tag in given.tags if tag.key == "mlflow.data.context"), "")


def _scheme(uri: str) -> str:
    """A single letter is a Windows drive."""
    return match[1].lower() if (match := re.match(r"([A-Za-z][\w+.-]+):/", uri)) else ""


def _location(dataset: "Dataset", run: "Run", folder: Path) -> Location | str:
    """Where a dataset's rows can be read, or else why they cannot."""
    try:
        source = dict(json.loads(dataset.source))
    except (TypeError, ValueError):
        source = {"uri": dataset.source}
    uri = str(source.get("uri") or source.get("path") or source.get("url") or "")
    if not uri or dataset.source_type == "hugging_face":
        return f"has a {dataset.source_type} source, which names no file"
    number, root = source.get("delta_table_version"), f"{run.info.artifact_uri}/"
    delta_version = None if number is None else int(number)
    if uri.startswith(root) and not uri.startswith("s3://"):
        return Location(f"runs:/{run.info.run_id}/{uri.removeprefix(root)}", delta_version)
    if (scheme := _scheme(uri)) in ("http", "https"):
        return "is at a web address, which is not fetched"
    if scheme not in ("", "file"):
        return Location(re.sub(r"^s3[an]://", "s3://", uri), delta_version)
    given = Path(url2pathname(urlparse(uri).path) if scheme else uri).expanduser()
    path = folder / given
    if path.exists() or glob.glob(str(given), root_dir=folder, recursive=True):  # noqa: PTH207
        return Location(str(path), delta_version)
    return f"is at {path}, which is not on this machine"


def _tables(client: "MlflowClient", run: "Run", folder: str | None = None) -> Iterator[str]:
    """The artifacts that are tables. A folder of parts is one, and a saved model has none."""
    listed = client.list_artifacts(run.info.run_id, folder)
    names = [PurePosixPath(each.path).name for each in listed]
    if folder and "MLmodel" in names:
        return
    if folder and any(re.match(r"part[-._]\d|_delta_log$|\w+=", name) for name in names):
        yield folder
        return
    logged = json.loads(run.data.tags.get("mlflow.loggedArtifacts", "[]"))
    for each in listed:
        suffix = File(each.path, PurePosixPath()).suffix
        if each.is_dir:
            if each.path.count("/") < _DEEPEST_FOLDER:
                yield from _tables(client, run, each.path)
        elif {"path": each.path, "type": "table"} in logged or any(
            suffix in SUFFIXES[kind] for kind in _TABLE_FORMATS
        ):
            yield each.path


def _likeliest(tables: list[str]) -> list[str]:
    """Those that are named as training data, or else all that are not named as something else.

    >>> _likeliest(["data/X_train.csv", "data/y_train.csv", "training_metrics.csv", "zones.csv"])
    ['data/X_train.csv']
    >>> _likeliest(["cv_results.csv", "feature_importance.csv"])
    []
    """

    def words(path: str) -> list[str]:
        return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path).lower())

    def is_training(path: str) -> bool:
        return any(word.startswith("train") for word in words(path))

    possible = [path for path in tables if not any(map(_OTHER_TABLES.fullmatch, words(path)))]
    by_name = [path for path in possible if is_training(PurePosixPath(path).name)]
    return by_name or list(filter(is_training, possible)) or possible
