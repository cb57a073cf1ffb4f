"""``tidegauge compare``."""

import inspect
import shlex
from typing import Annotated, Any

from cyclopts import Parameter, validators

from tidegauge.cli.model_flags import ModelColumns, ModelFlags
from tidegauge.cli.options import AsJson, ParsingFlags, Repeated, ReportFile, refuse_overwriting
from tidegauge.cli.summary import print_result
from tidegauge.cli.terminal import progress, say
from tidegauge.config.redaction import without_credentials
from tidegauge.results import Severity


def compare(
    reference: str,
    current: str,
    /,
    *,
    time: str | None = None,
    period: str = "1d",
    unit: str | None = None,
    ignore: Repeated = (),
    segment: Repeated = (),
    categorical: Repeated = (),
    numeric: Repeated = (),
    text: Repeated = (),
    image: Repeated = (),
    key: str | None = None,
    detector: Repeated = (),
    alpha: float = 0.05,
    fail_on: Severity | None = None,
    min_effect: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=1))] = 0,
    seed: int = 0,
    device: str = "auto",
    json: AsJson = False,
    report: ReportFile = None,
    model: ModelFlags = None,
    parsing: ParsingFlags = None,
) -> int:
    """Compare two files. Exits 0 for no drift, 1 for drift or a worse model, 2 if it cannot check.

    Parameters
    ----------
    reference
        The baseline data, such as the training set: a file, folder or glob.
    current
        The data to check against the reference: a file, folder or glob.
    time
        The event time column. With it, the test allows for normal variation between periods.
    period
        The length of a period for --time, such as 1h or 1d.
    unit
        The independent unit that the test permutes: row, or a column such as user_id.
    ignore
        A column to leave out. Repeat it for more.
    segment
        A column to group by, such as country. Each group is also tested on its own.
    categorical
        A column to test as categories, even if it holds numbers.
    numeric
        A column to test as numbers, even if it looks like an id.
    text
        A column of free text.
    image
        A column of images or their paths.
    key
        The row id column. It identifies the most unusual rows, and --labels are joined on it.
    detector
        A detector to run. Repeat it for more. The default is ssl_c2st_m, ctt and scan.
    alpha
        The significance level: the chance of a false alarm when nothing has drifted.
    fail_on
        Exit 1 only for drift, or a worse model, that is at least this severe.
    min_effect
        Exit 1 only if the effect size, or the model's loss, is at least this (from 0 to 1).
    seed
        The random seed. The same seed gives the same numbers.
    device
        Where the detectors run: auto, cpu or cuda.
    """
    command = _command(dict(locals()))
    refuse_overwriting(report, reference, current, model.labels if model else None)
    columns = {"categorical": categorical, "numeric": numeric, "text": text, "image": image}
    watched = (model or ModelColumns()).settings(key)
    with progress() as step:
        from tidegauge import api
        from tidegauge.config.detectors import DEFAULT_DETECTORS

        result = api.compare(
            reference,
            current,
            time=time,
            period=period,
            unit=unit,
            ignore=ignore,
            alpha=alpha,
            min_effect=min_effect,
            rng=seed,
            parsing=parsing,
            progress=step,
            device=device,
            segments=segment,
            detectors=detector or DEFAULT_DETECTORS,
            columns=columns | watched["columns"],
            performance=watched.get("performance"),
        )
        if report:
            step("Drawing the report")
            report.write_text(result.to_html(reproduce=command), encoding="utf-8")
    print_result(result, as_json=json)
    if (
        result.exit_code == 1
        and (fail_on or min_effect)
        and not result.reaches(fail_on, min_effect)
    ):
        bar = [f"--fail-on {fail_on}"] * bool(fail_on)
        bar += [f"--min-effect {min_effect:g}"] * bool(min_effect)
        found = "A worse model" if result.model and result.model.state == "worse" else "Drift"
        say(f"{found} was found, but is below {' '.join(bar)}, so this exits 0.", stderr=json)
        return 0
    return result.exit_code


def _command(given: dict[str, Any]) -> str:
    """Rebuild the command line from its arguments, without defaults and output options."""
    defaults = {name: each.default for name, each in inspect.signature(compare).parameters.items()}
    files = [without_credentials(given.pop(name)) for name in ("reference", "current")]
    groups = [given.pop("model"), given.pop("parsing")]
    for group in filter(None, groups):
        given |= vars(group)
    words = ["tidegauge", "compare", *(f"./{f}" if f.startswith("-") else f for f in files)]
    for name, value in given.items():
        if name not in ("json", "report") and value != defaults.get(name):
            flag = f"--{name.replace('_', '-')}"
            for each in value if isinstance(value, tuple) else [value]:
                text = without_credentials(str(each))
                words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return shlex.join(words)
