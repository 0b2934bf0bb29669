# The source's place in the camera, in mm: how far along the image's axis, and on which side.
# Diffuse gamma rays come from all directions, so the model cannot learn where the source usually is.
samples:
  - files: gamma_diffuse.hdf5
define:
  source_position_x: {unit: mm}
  source_position_y: {unit: mm}
  corsika_event_header_total_energy: {title: energy, unit: GeV}
target:
  position: [source_position_x, source_position_y]
  from: [cog_x, cog_y]
  along: delta
  energy: corsika_event_header_total_energy
event_id: run_id
features: [size, width, length, "elongation := width / length", skewness_long, m3_long, slope_long,
           timespread, concentration_core, leakage1, leakage2]
methods: [bdt]
