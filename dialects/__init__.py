"""What each op means: its definition, shape rule and NumPy kernel."""
