subdir('onnxruntime')
