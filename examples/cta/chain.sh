#!/bin/sh
# From CTA's image parameters (DL1) to each event's gammaness and energy. Run it in this folder, with
# the event files beside it. docs/analyses/telescope-tutorial.md explains each step.
set -e
mvakit train separation.yaml -o separation
mvakit train energy.yaml -o energy
mvakit apply separation/models/bdt.mva cta_gammas_diffuse.dl1.h5 --name gammaness \
    --model energy=energy/models/bdt.mva \
    --tree 'dl1/event/telescope/parameters/tel_*' \
    --selection 'hillas_intensity > 0' --copy -o gammas.dl2.h5
