def pytest_collection_modifyitems(items):
    """The traps are one long test. If it came last, the other workers would idle meanwhile."""
    items.sort(key=lambda item: item.path.name != "test_traps.py")
