# The Crab Nebula in FACT's public event lists. These were already selected as gamma rays, and the
# energy is all that is left to learn from.
task: on_off
samples:
  - {files: "*_dl3.fits", data: true}
blind: false
define:  # in degrees from the pointing, with the Crab at phi = 0
  deg: TMath::DegToRad()
  x: (RA - RA_PNT) * cos(DEC * deg)
  y: DEC - DEC_PNT
  sx: (83.633 - RA_PNT) * cos(22.0145 * deg)
  sy: 22.0145 - DEC_PNT
  phi: atan2(y, x) - atan2(sy, sx)
  squares: x^2 + y^2 + sx^2 + sy^2
  product: 2 * hypot(x, y) * hypot(sx, sy)
  theta2: {expr: squares - product * cos(phi), unit: deg²}
event_id: [OBS_ID, EVENT_ID]
features: [ENERGY]
cut:
  theta2: theta2
  theta2_off:
    - squares - product * cos(phi - 60 * deg)
    - squares - product * cos(phi - 120 * deg)
    - squares - product * cos(phi - 180 * deg)
    - squares - product * cos(phi - 240 * deg)
    - squares - product * cos(phi - 300 * deg)
