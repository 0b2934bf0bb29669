#!/bin/sh
# From FACT's image parameters to gammaness, energy and θ². Run it in this folder, with the event
# files beside it. docs/analyses/telescope-tutorial.md explains each step.
set -e
mvakit train separation.yaml -o separation
mvakit train energy.yaml -o energy
mvakit train disp.yaml -o disp
mvakit train sign.yaml -o sign
# 1 mm in the camera is 0.01172°. The off position lies opposite the source.
mvakit apply separation/models/bdt.mva gamma.hdf5 --name gammaness --copy -o gamma_dl2.hdf5 \
    --model energy=energy/models/bdt.mva \
    --model disp=disp/models/bdt.mva \
    --model forward=sign/models/bdt.mva \
    --compute 'source_x=cog_x + sign(forward - 0.5) * disp * cos(delta)' \
    --compute 'source_y=cog_y + sign(forward - 0.5) * disp * sin(delta)' \
    --compute 'theta2=sq(0.01172 * hypot(source_x - source_position_x, source_y - source_position_y))' \
    --compute 'theta2_off=sq(0.01172 * hypot(source_x + source_position_x, source_y + source_position_y))'
