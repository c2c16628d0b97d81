"""Judging a run: what simpler models achieve, and what its curves say."""
