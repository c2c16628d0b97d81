"""What `import charrnn` offers, and what the commands are built on."""
