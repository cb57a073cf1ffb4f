"""The status pages, and the metrics that Prometheus scrapes."""
