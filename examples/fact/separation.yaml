# Gamma rays against protons. No feature depends on the position of the source.
samples:
  - {files: gamma.hdf5, label: gamma}
  - {files: proton.hdf5, label: proton}
signal: gamma
event_id: run_id  # observed files have it too, and the reuses of a shower stay in one fold
features: [size, width, length, skewness_long, kurtosis_long, concentration_cog, concentration_core,
           concentration_one_pixel, leakage1, leakage2, num_islands, num_pixel_in_shower,
           photoncharge_shower_variance, "density := log(size) / (width * length)",
           "time_slope := abs(slope_long)", timespread, "cog_r := hypot(cog_x, cog_y)"]
methods: [bdt]
cut: {merit: signal_efficiency, efficiency: 0.7, spectator: size, edges: [0, 100, 250, 1000000]}
