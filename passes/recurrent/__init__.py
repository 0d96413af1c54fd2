"""Recurrent layers as plain ops, with their state in resource variables."""
