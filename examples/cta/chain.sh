#!/bin/sh
# From CTA's image parameters (DL1) to each event's energy, direction and gammaness, and to the
# sensitivity. Run it in this folder, with the event files beside it.
# docs/analyses/telescope-tutorial.md explains each step.
set -e
mvakit train energy.yaml -o energy
mvakit train direction.yaml -o direction
mvakit apply energy/models/bdt.mva cta_gammas_diffuse.dl1.h5 cta_protons.dl1.h5 --name energy \
    --model direction=direction/models/bdt.mva \
    --tree 'dl1/event/telescope/parameters/tel_*' \
    --selection 'hillas_intensity > 0' --copy -o dl2
mvakit train separation.yaml -o separation
mvakit apply separation/models/bdt.mva dl2/cta_gammas_diffuse.dl1.h5 --name gammaness \
    --tree 'dl1/event/telescope/parameters/tel_*' \
    --selection 'hillas_intensity > 0' --copy -o gammas.dl2.h5
