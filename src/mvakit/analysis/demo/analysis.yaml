# A search for a resonance of 150 GeV that decays to two muons.
# Copy this file, point it at your own events, and run:  mvakit train analysis.yaml -o run

luminosity: 1000                  # pb^-1
samples:
  - files: resonance.root         # a path, glob or list, relative to this file
    tree: Events
    label: signal
    weight: genWeight
    cross_section: 0.05           # pb
    generated_weight: Runs/genEventSumw
    selection: &two_muons Muon_pt[1] > 20 && Max$(abs(Muon_eta)) < 2.4
  - files: drell_yan_*.root       # some of its weights are negative
    tree: Events
    label: background
    weight: genWeight
    cross_section: 3.5
    generated_weight: Runs/genEventSumw
    selection: *two_muons
  - files: ttbar.root
    tree: Events
    label: background
    weight: genWeight
    cross_section: 1.0
    generated_weight: Runs/genEventSumw
    selection: *two_muons
  - files: recorded.root          # compared with the simulation, never trained on
    tree: Events
    data: true
    selection: *two_muons

features:                         # ROOT's expressions; a jet that is not there is a missing value
  - Muon_pt[0] / mass
  - Muon_pt[1] / mass
  - abs(Muon_eta[0] - Muon_eta[1])
  - dimuon_pt
  - MET_pt
  - nJet
  - Jet_pt[0]
  - abs(Jet_eta[0] - Jet_eta[1])
  - Sum$(Jet_pt)
  - Max$(Jet_btag)
spectators: [mass]                # checked for sculpting
blind: abs(mass - 150) < 8        # nothing shows recorded events here
event_id: event                   # fold = event mod folds
folds: 3

methods:
  bdt: {}
  fisher: {}
  flat_bdt: {method: bdt, decorrelate: mass}   # passes the same share of background at any mass
