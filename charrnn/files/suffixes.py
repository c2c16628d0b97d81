"""The names of compressed files. Such a file is known by its first bytes, whatever its name."""

import re


def unpacked_name(name: str) -> str:
    """The name that it would have as plain text: a.csv for a.csv.gz."""
    return re.sub(r"(?i)(?<=.)\.(gz|bz2|xz)$", "", name)


def has_suffix(name: str, *suffixes: str) -> bool:
    return unpacked_name(name).lower().endswith(suffixes)
