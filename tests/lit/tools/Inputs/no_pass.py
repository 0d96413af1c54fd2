def xtac_init_plugin(registry):
    registry.add_pass(int)
