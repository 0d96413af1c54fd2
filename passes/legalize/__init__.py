"""From one dialect to another: the conversion framework, and the lowerings that use it."""
