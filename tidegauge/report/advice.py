"""The first lines of a check's page: what happened, and what to do about it."""

from tidegauge.performance.cause import cause_of_loss, listed
from tidegauge.report.formatting import capitalised
from tidegauge.results import (
    FAILED_RULE,
    TABLE_KINDS,
    Finding,
    ModelSummary,
    Result,
    drift_findings,
)

_FIX_OR_RETRAIN = (
    "If it is a fault, fix it at the source. If the change is real and lasts, retrain."
)


def headline(result: Result) -> str:
    """Return the page's headline: the verdict on the model, or else the main cause."""
    if result.model and result.pvalue is not None:
        first = _main_drift(result)
        is_fault = first and first.broken_pipeline and result.model.state != "worse"
        return capitalised(first.sentence) if first and is_fault else result.model.sentence
    if result.status == "no_drift" and result.history and result.history.expected:
        return "This window is marked as unusual, so it is not expected to be in the usual range."
    if result.status == "no_drift" and result.history:
        return "This window is within the range expected from the table's history."
    if result.status == "no_drift":
        return "The windows differ by no more than chance."
    return capitalised(next(iter(result.causes), result.summary))


def subhead(result: Result) -> str:
    """Return what the headline leaves out when a model is watched: its state, or the data's."""
    model, first = result.model, _main_drift(result)
    assert model
    if headline(result) != model.sentence:
        return model.sentence
    if model.state == "worse" or not first or first.broken_pipeline:
        return cause_of_loss(result.findings, model.loss or 0)
    return f"The data has drifted: {listed(drift_findings(result.findings))}."


def advice(result: Result) -> str:
    """What the person on call should do next."""
    action = _action(result)
    if not any(key.startswith(FAILED_RULE) for key in result.notices):
        return action
    return ("" if action == "Nothing." else f"{action} ") + "Read the warning below."


def _action(result: Result) -> str:
    if result.status == "invalid_data":
        drift = "The other columns were tested, and " + (
            "some of them drifted." if drift_findings(result.findings) else "none of them drifted."
        )
        return (
            "Repair the data or the job that writes it, then run this window again. Do not retrain "
            f"on it. {drift if result.columns else 'Whether it has drifted is not known.'}"
        )
    if result.awaits_history:
        return "Nothing, or pass earlier rows in the frame. Whether it has drifted is not known."
    if result.is_excused:
        return "Nothing: this window is expected to be closed, quiet or unusual."
    if result.status == "insufficient_data" and any(f.kind in TABLE_KINDS for f in result.findings):
        return "Look at the job that loads the table, then run this window again."
    if result.status == "insufficient_data":
        return (
            "Check whether data is late or missing. If it is not, widen the windows. Whether it "
            "has drifted is not known."
        )
    first = _main_drift(result)
    if result.model and not (first and first.broken_pipeline):
        return _on_model(result, result.model, first)
    if result.status == "no_drift":
        return "Nothing."
    if not result.alerting:
        return "Nothing now: the change is tiny, or smaller than this monitor's `min_effect`."
    if result.severity == "negligible":
        return (
            "Watch the next checks: the change looks tiny, but there are too few rows to be sure."
        )
    look = _where_to_look(first)
    if first and first.broken_pipeline:
        look = "Look at the job that loads the table." if first.kind in TABLE_KINDS else look
        return (
            f"{look} This looks like a broken pipeline, so fix it and do not retrain on this data."
        )
    return f"{look} {_FIX_OR_RETRAIN}"


def _on_model(result: Result, model: ModelSummary, first: Finding | None) -> str:
    """Return the advice when a model is watched. Only a loss is a reason to retrain."""
    look = f"{_where_to_look(first)} " if first and result.alerting else ""
    if model.state == "worse":
        wait = (
            "The labels are not final yet" if model.labelled else "No labels confirm the loss yet"
        )
        unconfirmed = f" {wait}." * (model.basis == "estimated")
        if first and first.explains(model.loss or 0):
            return f"{look}{_FIX_OR_RETRAIN}{unconfirmed}"
        if unconfirmed:
            return f"No single column explains the loss. Retrain if it lasts.{unconfirmed}"
        earlier = ", and that the loss is not from an earlier window's drift" * (not model.labelled)
        return (
            f"Make sure that the labels are right{earlier}. If so, the relation between the "
            "features and the target has changed (concept drift): retrain on recent labels."
        )
    if "labels are overdue" in result.notices:
        return (
            f"{look}Find out why the labels are overdue, since concept drift cannot be detected "
            "without them."
        )
    if model.state == "unknown":
        return look + (
            "Whether the model is worse is not known. If labels should have arrived, check their "
            "source."
            if model.loss is None
            else "Wait for more labels, which will say whether the model is worse."
        )
    if look:
        return f"{look}While the model shows no loss, it needs no retraining."
    if first and result.severity == "negligible":
        return "Nothing for this model: the change hardly affects its output."
    return "Nothing now: the change is smaller than `min_effect`." if first else "Nothing."


def _main_drift(result: Result) -> Finding | None:
    """Return the main finding about the data. With a model, a broken pipeline comes first."""
    found = drift_findings(result.findings)
    faults = [each for each in found if each.broken_pipeline and result.model]
    return next(iter(faults + found), None)


def _where_to_look(first: Finding | None) -> str:
    names = " and ".join(f"`{name}`" for name in first.columns[:2]) if first else ""
    if first and first.kind == "joint":
        return "Look for a change of source or population that touches several columns at once."
    return {
        "unit": f"Look upstream of {names} for a change of unit.",
        "renamed": f"Check whether the values of {names} were recoded upstream.",
        "sentinel": f"Find what writes a placeholder into {names} in place of a null.",
        "stuck": f"Look for a frozen feed or a default value behind {names}.",
        "nulls": f"Look for a failed join, feed or sensor behind {names}.",
        "rounding": f"Find what changed the precision of {names}, such as a cast or an export.",
        "new_level": f"Check whether the new value of {names} is a renamed one or really new.",
        "relationship": f"Look for a bad join or a changed definition between {names}.",
        "dependency": "Check how those columns were computed or joined in the example rows.",
        "shift": f"Look upstream of {names} for a change of unit, source or definition.",
        "scale": f"Look upstream of {names} for a change of unit, source or definition.",
    }.get(first.kind if first else "", f"Find what changed upstream of {names or 'these rows'}.")
