# H→ττ in the μτ channel, on CMS's open data of 2012. docs/analyses/htautau.md explains each step.
# Put the nine *Skim.root files beside this file, then: mvakit train htautau.yaml -o htautau-run
samples:
  - {name: ggH, files: GluGluToHToTauTauSkim.root, label: signal, weight: weight}
  - {name: VBF, files: VBF_HToTauTauSkim.root, label: signal, weight: weight}
  - {name: ZTT, files: DYJetsToLLSkim.root, selection: gen_match, label: background, weight: weight}
  - {name: ZLL, files: DYJetsToLLSkim.root, selection: "!gen_match", label: background, weight: weight}
  - {files: W1JetsToLNuSkim.root, process: W, label: background, weight: weight}
  - {files: W2JetsToLNuSkim.root, process: W, label: background, weight: weight}
  - {files: W3JetsToLNuSkim.root, process: W, label: background, weight: weight}
  - {name: TT, files: TTbarSkim.root, label: background, weight: weight}
  - {name: QCD, label: background, from_data: {charge: q_1 * q_2 > 0}, weight: 0.8}
  - {files: Run2012*_TauPlusXSkim.root, data: true}

blind: true  # when the control regions are understood, write false, and run again with --resume

missing: [-999]
selection:
  isolation: iso_1 < 0.1
  charge: q_1 * q_2 < 0
  regions: mt_1 < 30 || mt_1 > 70
define:
  m_vis: {title: Visible mass, unit: GeV, bins: [26, 20, 150]}
  mt_1: {title: Transverse mass of the muon, unit: GeV}
  njets: {title: Jets}
  b_tagged: njets > 0 && jbtag_1 > 0.9 || njets > 1 && jbtag_2 > 0.9
features: [m_vis, pt_vis, pt_1, pt_2, eta_1, eta_2, m_2, pt_met, mt_1, mt_2, njets, mjj, jdeta]
methods: [bdt]

# These sizes are typical ones. They are not the collaboration's.
systematics:
  luminosity: {rate: 0.026}
  tau_id: {rate: 0.06, samples: [signal, ZTT]}
  z_normalisation: {rate: 0.1, samples: [ZTT, ZLL]}
  muon_as_tau: {rate: 0.3, samples: [ZLL]}
  higgs_theory: {rate: {up: 1.08, down: 0.9}, samples: [signal]}
  qcd_factor: {rate: 0.3, samples: [QCD]}
  tau_energy:
    samples: [signal, ZTT]
    up: {pt_2: pt_2 * 1.03, m_vis: m_vis * sqrt(1.03)}
    down: {pt_2: pt_2 * 0.97, m_vis: m_vis * sqrt(0.97)}

fit:
  categories:
    SR: mt_1 < 30
    top_CR: {selection: mt_1 > 70 && b_tagged, variable: njets, edges: [1, 2, 3, 4, 8], control: true}
    W_CR: {selection: mt_1 > 70 && !b_tagged, variable: mt_1, edges: [70, 85, 100, 200], control: true}
  free: {mu_W: [W], mu_TT: [TT]}

plots:
  experiment: CMS
  label: Open Data
  energy: 8
  formats: [pdf, png]
  legend: {ZTT: '$Z\to\tau\tau$', ZLL: '$Z\to\ell\ell$', TT: '$t\bar{t}$', W: W + jets}
