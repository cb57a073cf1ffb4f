"""A monitor's config, proposed from a look at the data and tried on its latest rows."""
