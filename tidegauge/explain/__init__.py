"""What changed, by how much, and in which rows."""

from tidegauge.explain.findings import Explanation, explain
from tidegauge.explain.sentences import headline

__all__ = ["Explanation", "explain", "headline"]
