"""Looking inside a model, and judging it beside others."""
