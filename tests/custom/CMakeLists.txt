dynotune_tests(custom)
target_sources(test_custom_objects PRIVATE ../onnx/writer.cpp)
set(DYNOTUNE_TEST_ENVIRONMENT ${DYNOTUNE_TEST_ENVIRONMENT} PYTHONPATH=${PROJECT_BINARY_DIR}/python)
dynotune_python_tests(custom)
