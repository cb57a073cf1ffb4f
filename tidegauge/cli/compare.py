"""``tidegauge compare``."""

from tidegauge.cli.model_flags import ModelColumns, ModelFlags
from tidegauge.cli.options import AsJson, ParsingFlags, Repeated, ReportFile
from tidegauge.cli.summary import print_result, progress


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
    seed: int = 0,
    device: str = "auto",
    json: AsJson = False,
    report: ReportFile = None,
    model: ModelFlags = None,
    parsing: ParsingFlags = None,
) -> int:
    """Compare two files. Exits 0 for no drift, 1 for drift or a worse model, 2 if unchecked.

    Parameters
    ----------
    reference
        A file, folder or glob.
    current
        The rows to check against it.
    time
        The event time column, whose whole periods are then permuted.
    period
        How long a period is.
    unit
        What is permuted: row, or a column such as user_id.
    ignore
        A column to leave out. Repeat it for more.
    segment
        A column to test within each value of.
    categorical
        A column whose numbers are codes.
    numeric
        A column to test as numbers, even if it looks like an id.
    text
        A column of free text.
    image
        A column of images or their paths.
    key
        The column that names the oddest rows, and on which --labels are joined.
    detector
        A detector to run, in place of ssl_c2st_m, ctt and scan.
    alpha
        The chance of a false alarm.
    seed
        The same seed gives the same numbers.
    device
        auto, cpu or cuda.
    """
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
            report.write_text(result.to_html(), encoding="utf-8")
    print_result(result, as_json=json)
    return result.exit_code
