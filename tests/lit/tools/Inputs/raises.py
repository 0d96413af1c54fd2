def xtac_init_plugin(registry):
    raise ValueError("not today")
