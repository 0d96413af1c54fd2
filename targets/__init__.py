"""What each piece of hardware takes, what it costs there, and how it partitions a graph."""
