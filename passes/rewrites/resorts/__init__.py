"""Rules for ops that nothing would run, because a runtime lacks their kernel and a fallback."""
