"""What `import charrnn` offers, and all the work that a command does."""
