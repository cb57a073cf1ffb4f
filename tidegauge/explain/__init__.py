"""What changed, by how much, and in which rows."""

from tidegauge.explain.departures import explain_departures
from tidegauge.explain.findings import Explanation, explain
from tidegauge.explain.sentences import headline

__all__ = ["Explanation", "explain", "explain_departures", "headline"]
