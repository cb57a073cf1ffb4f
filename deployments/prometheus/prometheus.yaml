# Scrapes the status pages. Copy the job and the rule file into your own Prometheus, or run this:
#   prometheus --config.file deployments/prometheus/prometheus.yaml
rule_files: [rules.yaml]

scrape_configs:
  - job_name: tidegauge  # The rules and the dashboard use this name.
    scrape_interval: 1m
    # The file holds TIDEGAUGE_UI_TOKEN. Remove this line if the pages have no token.
    authorization: {credentials_file: token}
    static_configs:
      - targets: ["127.0.0.1:5080"]
