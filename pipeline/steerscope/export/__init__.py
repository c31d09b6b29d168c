"""The ONNX graphs and the weights that they share. Import the module that you need: `package` loads onnx."""
