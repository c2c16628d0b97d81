"""`export` and `import`: models in other programs' formats."""
