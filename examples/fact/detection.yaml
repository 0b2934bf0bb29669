# Counts the scored events around the source and three off positions. The protons and a twentieth
# of the gamma rays stand in for an observation: put your own scored files in their place.
task: on_off
samples:
  - {files: dl2/proton.hdf5, data: true}
  - {files: dl2/gamma.hdf5, data: true, selection: event_num % 20 == 0}
blind: false
define:  # 1 mm in the camera is 0.01172°
  x: 0.01172 * direction_x
  y: 0.01172 * direction_y
  sx: 0.01172 * source_position_x
  sy: 0.01172 * source_position_y
  theta2: {expr: (x - sx)^2 + (y - sy)^2, unit: deg²}
features: [gammaness]
methods: [fisher]  # of one feature, which keeps its order
cut:
  theta2: theta2
  theta2_off: [(x + sy)^2 + (y - sx)^2, (x + sx)^2 + (y + sy)^2, (x - sy)^2 + (y + sx)^2]
