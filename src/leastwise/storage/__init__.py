"""The saved form of a model: an explicit, validated schema, and its migrations."""
