"""Replaying a monitor over its history. Nothing is sent or logged."""

from tidegauge.backtest.replay import backtest

__all__ = ["backtest"]
