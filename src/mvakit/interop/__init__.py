"""Private. Other tools' models in; C++, ONNX and TMVA XML out."""
