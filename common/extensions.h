/* What an extension of each framework is linked to, and the names that it needs. Each is a list of globs. */
#pragma once

#define PYTORCH_LIBRARIES "libtorch.so libtorch_* libc10.so libc10_*"
#define PYTORCH_SYMBOLS                                                                                     \
    "_Z*N3c10* _Z*NK3c10* _Z*N2at* _Z*NK2at* _Z*N5torch* _Z*NK5torch* _Z*N6caffe2* aoti_torch_* THP[A-Z]* " \
    "_Z[0-9]*THP[A-Z]*"
#define TENSORFLOW_LIBRARIES "libtensorflow* _pywrap_tensorflow*"
#define TENSORFLOW_SYMBOLS "_Z*N10tensorflow* _Z*NK10tensorflow* _Z*N3tsl* _Z*NK3tsl* TF_[A-Z]*"
#define ONNXRUNTIME_LIBRARIES "libonnxruntime*"

#define FRAMEWORK_LIBRARIES PYTORCH_LIBRARIES " " TENSORFLOW_LIBRARIES " " ONNXRUNTIME_LIBRARIES
#define FRAMEWORK_SYMBOLS PYTORCH_SYMBOLS " " TENSORFLOW_SYMBOLS
