"""What changed, by how much, and in which rows."""

from tidegauge.attribution.findings import Explanation, explain
from tidegauge.attribution.sentences import headline

__all__ = ["Explanation", "explain", "headline"]
