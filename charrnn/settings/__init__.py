"""Options: their one list, YAML files and presets, and the defaults that follow from a text."""
