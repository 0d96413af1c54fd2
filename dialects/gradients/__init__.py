"""The gradient of each op. One module holds one family, for every dialect."""
