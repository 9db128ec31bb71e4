dynotune_tests(api)
target_sources(test_api_objects PRIVATE ../onnx/writer.cpp)
