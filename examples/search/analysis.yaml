# A search for a resonance that decays to two b jets, from NanoAOD to a limit at four masses.
#   python examples/search/simulate.py
#   mvakit train examples/search/analysis.yaml -o search

luminosity: 10000                 # pb^-1; cross sections are in pb
samples:
  - &simulated
    files: w_jets.root
    cross_section: 2.0
    label: background
    tree: Events
    weight: genWeight * puWeight
    generated_weight: Runs/genEventSumw
  - {<<: *simulated, files: top.root, cross_section: 0.9}
  - {<<: *simulated, files: z_jets.root, cross_section: 0.4}
  - {<<: *simulated, files: diboson.root, cross_section: 0.1}
  - &signal
    <<: *simulated
    files: x300.root
    define: {mX: 300}
    cross_section: 0.004
    label: signal
  - {<<: *signal, files: x450.root, define: {mX: 450}}
  - {<<: *signal, files: x600.root, define: {mX: 600}}
  - {<<: *signal, files: x750.root, define: {mX: 750}}
  - {files: recorded.root, tree: Events, data: true}

define:
  good: Jet_pt > 30 && abs(Jet_eta) < 2.4
  pt: Take(Jet_pt[good], 2)       # of the two leading jets
  eta: Take(Jet_eta[good], 2)
  phi: Take(Jet_phi[good], 2)
  mjj:
    expr: InvariantMass(pt, eta, phi, Take(Jet_mass[good], 2))
    title: $m_{jj}$
    unit: GeV
    bins: [40, 0, 1200]
  ht: {expr: "Sum(Jet_pt[good])", title: $H_T$, unit: GeV, bins: [30, 0, 1500]}
  n_jets: {expr: Sum(good), title: Jets}
  delta_eta: {expr: "abs(eta[0] - eta[1])", title: '$|\Delta\eta_{jj}|$'}
  btag_1: {expr: "Jet_btagDeepFlavB[good][0]", title: b tag of the first jet}
  btag_2: {expr: "Jet_btagDeepFlavB[good][1]", title: b tag of the second jet}
  muon_pt: {expr: "Muon_pt[0]", title: $p_T^\mu$, unit: GeV}
  MET_pt: {title: '$p_T^\mathrm{miss}$', unit: GeV}
  mX: {title: $m_X$, unit: GeV}
selection: n_jets >= 2 && muon_pt > 26
blind: btag_1 > 0.3 && btag_2 > 0.3   # where the signal would be; the other recorded events are shown

parameters: [mX]
features: [mjj, mjj / mX, ht, n_jets, delta_eta, btag_1, btag_2, muon_pt, MET_pt]
event_id: event
folds: 3
methods: [bdt]

systematics:
  pileup: {up: {puWeight: puWeightUp}, down: {puWeight: puWeightDown}}
  jes:
    up: {Jet_pt: Jet_pt * 1.02, Jet_mass: Jet_mass * 1.02}
    down: {Jet_pt: Jet_pt * 0.98, Jet_mass: Jet_mass * 0.98}
  top_rate: {rate: 0.06, samples: [top]}
fit: {method: bdt}

plots:
  experiment: CMS
  label: Toy events
  luminosity: 10                  # fb^-1
  energy: 13.6
  formats: [pdf, png]
  legend: {w_jets: W + jets, z_jets: Z + jets, top: Top, diboson: Diboson, bdt: BDT score}
