"""The column and pair scan: many small tests, of which the strongest is the statistic."""
