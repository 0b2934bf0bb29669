#!/bin/sh
# From FACT's image parameters to a detection. Run it in this folder, with the event files beside
# it. docs/analyses/telescope-tutorial.md explains each step.
set -e
mvakit train separation.yaml -o separation
mvakit train energy.yaml -o energy
mvakit train direction.yaml -o direction
mvakit apply separation/models/bdt.mva gamma.hdf5 proton.hdf5 --name gammaness --copy -o dl2 \
    --model energy=energy/models/bdt.mva \
    --model direction=direction/models/bdt.mva
mvakit train detection.yaml -o detection
