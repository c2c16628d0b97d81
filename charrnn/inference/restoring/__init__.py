"""Restoring: what a text has lost, the search for it, and cutting a long text into parts."""
