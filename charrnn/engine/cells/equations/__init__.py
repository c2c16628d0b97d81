"""Cells that are given as equations: from their text, through their derivatives, to kernels."""
