"""How well the monitored model does: realized from labels, and estimated before they arrive."""
