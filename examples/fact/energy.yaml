# The energy of a gamma ray, with an interval that should hold it for 68% of the events.
samples:
  - files: gamma.hdf5
define:
  true_energy: {expr: corsika_event_header_total_energy, title: energy, unit: GeV}
target: true_energy
target_transform: log
event_id: run_id
features: [size, width, length, skewness_long, kurtosis_long, concentration_cog, concentration_core,
           concentration_one_pixel, leakage1, leakage2, num_islands, num_pixel_in_shower,
           photoncharge_shower_variance, "density := log(size) / (width * length)",
           "time_slope := abs(slope_long)", timespread, "cog_r := hypot(cog_x, cog_y)"]
methods:
  bdt: {interval: 0.68}
