"""Options: their one table, YAML files and presets, and the defaults that follow from a text."""
