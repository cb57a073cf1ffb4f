"""Sentences on how far drift explains a model's loss, for the summary and the report."""

from tidegauge.results import TABLE_KINDS, Finding, drift_findings


def cause_of_loss(findings: list[Finding], loss: float) -> str:
    """Describe broken labels, or else the main drift finding and how much loss it explains."""
    drifts = drift_findings(findings)
    if broken := [each for each in findings if each not in drifts and each.broken_pipeline]:
        return f"{broken[0].sentence}."
    if not drifts:
        return "No column has drifted more than usual."
    first = next((each for each in drifts if each.broken_pipeline), drifts[0])
    named = listed([first, *(each for each in drifts if each is not first)])
    if first.broken_pipeline and not (first.explains(loss) or first.kind in TABLE_KINDS):
        return f"A broken pipeline explains little of the loss, but blocks retraining: {named}."
    if first.broken_pipeline:
        return f"This looks like a broken pipeline: {named}."
    if first.explains(loss):
        return f"The most likely cause is {named}."
    return f"The drift explains little of the loss: {named}."


def listed(drifts: list[Finding]) -> str:
    return drifts[0].sentence + (f", and {len(drifts) - 1} more" if drifts[1:] else "")
