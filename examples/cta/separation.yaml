# Gamma rays against protons, in the files to which chain.sh has added the energy and the direction.
# Each image is scored, and an event gets their mean. Cuts on that and on θ² give the sensitivity.
samples:
  - files: dl2/cta_gammas_diffuse.dl1.h5
    label: gamma
    tree: dl1/event/telescope/parameters/tel_*
    friends: [{tree: simulation/event/subarray/shower, by: [obs_id, event_id]}]
  - files: dl2/cta_protons.dl1.h5
    label: proton
    tree: dl1/event/telescope/parameters/tel_*
    friends: [{tree: simulation/event/subarray/shower, by: [obs_id, event_id]}]
signal: gamma
define:  # as in direction.yaml
  deg: TMath::DegToRad()
  source_x: asin(sin(true_alt * deg) * cos(70 * deg)
                 - cos(true_alt * deg) * sin(70 * deg) * cos(true_az * deg)) / deg
  source_y: asin(cos(true_alt * deg) * sin(true_az * deg)) / deg
selection: hillas_intensity > 0  # images that survived the cleaning
event_id: [obs_id, event_id]
group: {weight: sqrt(hillas_intensity)}
exclude: [true_*, direction_*, energy_*]  # the features are all other columns
methods: [bdt]
cut:
  merit: sensitivity
  energy: energy_event
  true_energy: true_energy
  theta2: (direction_event_x - source_x)^2 + (direction_event_y - source_y)^2
  offset: hypot(direction_event_x, direction_event_y)
  true_offset: hypot(source_x, source_y)
  # The files are small, so the ring and the bins are wide.
  offsets: [0, 4]
  edges: [0.03, 0.2, 1, 5, 100]
