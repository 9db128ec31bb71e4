dynotune_tests(tensor_core)
target_sources(test_tensor_core_objects PRIVATE ../engine_properties/model_builder.cpp
               ../onnx/writer.cpp)
