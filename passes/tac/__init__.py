"""The passes of Target Aware Conversion."""
