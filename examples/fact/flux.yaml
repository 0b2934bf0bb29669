# The Crab Nebula's flux, from FACT's public event lists and response. That is for θ² < 0.03.
task: unfolding
samples:
  - {files: "*_dl3.fits", data: true, selection: theta2 < 0.03}
  - {files: "*_dl3.fits", label: background, selection: nearest < 0.03 && theta2 >= 0.03, weight: 0.2}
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
  nearest: squares - product * cos(phi - 60 * deg * round(phi / (60 * deg)))  # of six positions
  ENERGY: {title: energy}
features: [ENERGY]
response: {file: fact_irf.fits, offset: 0.6}
livetime: 36459.7  # the sum of LIVETIME in the files' headers
edges: [0.5, 1, 2, 4, 8, 16, 32]
