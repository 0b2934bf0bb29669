"""TMVA weight files, read into predictors that give the numbers of `TMVA::Reader`."""
