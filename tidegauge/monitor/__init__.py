"""What lasts between checks: the store, incidents, alerts, retraining and the upload queue."""
