"""A lineage as one TOML file, and back."""
