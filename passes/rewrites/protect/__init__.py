"""Rules that keep float16 from overflowing or vanishing, and change nothing in float32."""
