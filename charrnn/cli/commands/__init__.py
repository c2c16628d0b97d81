"""One file for each command: it takes the options, calls the API and shows the result."""
