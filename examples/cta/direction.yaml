# The direction, from each image's disp and from where the axes of an event's images cross.
# Positions are in degrees from the pointing, which is north at an altitude of 70° here.
samples:
  - files: cta_gammas_diffuse.dl1.h5
    tree: dl1/event/telescope/parameters/tel_*
    friends: [{tree: simulation/event/subarray/shower, by: [obs_id, event_id]}]
define:
  deg: TMath::DegToRad()
  focal_length: "tel_id <= 4 ? 28 : 16"
  source_x: {expr: "asin(sin(true_alt * deg) * cos(70 * deg)
                         - cos(true_alt * deg) * sin(70 * deg) * cos(true_az * deg)) / deg", unit: deg}
  source_y: {expr: "asin(cos(true_alt * deg) * sin(true_az * deg)) / deg", unit: deg}
  true_energy: {title: energy, unit: TeV}
target:
  position: [source_x, source_y]
  from: [hillas_x / focal_length / deg, hillas_y / focal_length / deg]
  along: hillas_psi * deg
  energy: true_energy
selection: hillas_intensity > 0  # images that survived the cleaning
event_id: [obs_id, event_id]
group: true
exclude: [true_*, hillas_phi]  # the features are all other columns
methods: [bdt]
