"""Rules that are written on the `tf` dialect's tensors, and what turns those into `tfl` ops.

It loads that dialect, so a rule imports it only once its op has matched.
"""
