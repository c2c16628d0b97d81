"""The operating system: errors, output files, the limits of RAM and CPU, and aligned arrays."""
