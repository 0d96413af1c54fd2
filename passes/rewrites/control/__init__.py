"""Rules that are tried before the search: on loops, on branches, and on missing shapes."""
