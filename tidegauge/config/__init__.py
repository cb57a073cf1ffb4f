"""Settings, as pydantic models that refuse unknown keys."""
