"""The formats that are made from a .tflite model: its placement, its partitions, a C++ header."""
