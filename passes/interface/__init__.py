"""Changing a model's inputs and outputs, where the user allows that and the target gains."""
