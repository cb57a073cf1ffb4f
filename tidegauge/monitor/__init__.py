"""Running a monitor over time: its store, incidents, alerts, retraining and upload queue."""
