QUICK = {
    "NormalisingFlow": {"n_steps": 2, "n_units": 4, "n_layers": 1, "n_bins": 2},
    "MixtureGenerator": {"n_components": 2},
}
