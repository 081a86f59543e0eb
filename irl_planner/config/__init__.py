"""Settings as frozen dataclasses, one per section. They are the only source of defaults."""
