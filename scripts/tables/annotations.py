"""What the headers cannot say. Every pattern is a regular expression that must match the whole name."""

# Function names are matched without their _v2, _64, _ptsz and _ptds suffixes.
SUFFIXES = r"(_v\d+|_64|_ptsz|_ptds)+$"

TRAITS = {
    "register": r"__cuda(RegisterFunction|GetKernel)|cupti\w+",
    "launch": r"(__)?cu(da)?Launch(Cooperative)?Kernel(ExC?)?|cudaLaunch",
    "graph": r"cu(da)?GraphLaunch",
    "copy": r"cu(da)?Memcpy\w*|cublas[GS]et(Vector|Matrix)(Async)?",
    "memset": r"cu(da)?Memset\w*",
    "compute": (
        r"cudnn(BackendExecute|(Add|Op|Reduce|Scale|Set|Transform)Tensor(Ex)?|TransformFilter|Im2Col|CTCLoss"
        r"|FusedOpsExecute|ReorderFilterAndBias|(?!Get|Set|Find|Create|Destroy)\w*(Forward|Backward)\w*)"
        r"|cublasLt(Matmul|MatrixTransform)"
        r"|cublas(?!Lt|Get|Set|Create|Destroy|Init|Shutdown|Alloc|Free|Xerbla|Logger|Xt(Get|Set|Create|Destroy|Dev))\w+"
    ),
    "collective": r"nccl(AllReduce|Broadcast|Bcast|Reduce|AllGather|ReduceScatter|Send|Recv|AlltoAll|Gather|Scatter)",
    "wait": r"cu(da)?(Device|Thread|Ctx|Stream|Event)Synchronize",
    "bookkeeping": (
        r"cuda(Get|Set)Device|cudaGetDeviceCount|cuda(GetLast|PeekAtLast)Error|cu(da)?GetError(Name|String)"
        r"|cu(da)?Stream(IsCapturing|GetCaptureInfo|GetPriority|GetId|GetCtx)|cu(da)?ThreadExchangeStreamCaptureMode"
        r"|cu(da)?(Device|Func|Kernel)GetAttributes?|cu(da)?PointerGetAttributes?|cu(da)?EventQuery"
        r"|cuCtx(GetCurrent|SetCurrent|PushCurrent|PopCurrent|GetDevice|GetId)|cuDevicePrimaryCtxGetState"
        r"|cuGetProcAddress|cuGetExportTable|cudaGetDriverEntryPoint\w*|cuda(Runtime|Driver)GetVersion"
        r"|cudnnGet(Cudart)?Version|cudnnGetErrorString|(cudnn|cublas)[GS]etStream|cublas(Lt)?GetVersion"
        r"|cublas[GS]et(Math|Pointer)Mode|cublasSetWorkspace|ncclCommGetAsyncError"
        r"|__cuda(Push|Pop)CallConfiguration"
    ),
}
# These look like work by their names, but put none on a device.
NOT_WORK = r"cudnn\w*(VersionCheck|WorkspaceSize|SpaceSize)"

# The subject of a creation is its first output. That of the other roles is the first parameter.
ALLOCATES = (
    r"cudaMalloc(Async|FromPoolAsync|Managed|Host|Pitch|3D|Array|3DArray|MipmappedArray)?|cudaHostAlloc"
    r"|cuMem(Alloc(Async|FromPoolAsync|Managed|Host|Pitch)?|HostAlloc|Create)|cu(Array|Array3D|MipmappedArray)Create"
    r"|ncclMemAlloc"
)
REGISTERS_MEMORY = r"cudaHostRegister|cuMemHostRegister"
FREES = (
    r"cudaFree(Async|Host|Array|MipmappedArray)?|cudaHostUnregister|cuMem(Free(Async|Host)?|Release|HostUnregister)"
    r"|cu(Mipmapped)?ArrayDestroy|ncclMemFree"
)
CREATES = (
    r"cudnn(Backend)?Create\w*|cublas(Lt\w*|Xt)?Create|cu(da)?(Stream|Event|MemPool)Create\w*"
    r"|cuCtxCreate|cuDevicePrimaryCtxRetain|ncclComm(InitRank\w*|Split|Shrink)"
)
INITIALISES = r"cublasLt\w+Init_internal|cuMemMap"
DESTROYS = (
    r"cudnn(Backend)?Destroy\w*|cublas(Lt\w*|Xt)?Destroy|cu(da)?(Stream|Event|MemPool)Destroy|cuCtxDestroy"
    r"|ncclComm(Destroy|Abort)|cuMemUnmap"
)
SETS = (
    r"cudnn(Set(?!Tensor$|Callback)\w+|RNNSetClip|RestoreDropoutDescriptor|Backend(SetAttribute|Finalize|Initialize))"
    r"|cublasSet(Stream|Workspace|\w+Mode|SmCountTarget|\w*Emulation\w+)|cublasLt\w+(?<!AlgoConfig)SetAttribute"
)
GETS = r"cudnnBackendGetAttribute"
SUBJECTS = {
    r"cudnnSetRNN(Descriptor|ProjectionLayers)|cudnnRNNSetClip": "rnnDesc",
    r"cudnnDeriveBNTensorDescriptor": "derivedBnDesc",
    r"cudnnDeriveNormTensorDescriptor": "derivedNormScaleBiasDesc",
}
KEYS = ("attributeName", "attr", "paramLabel")

# (function, parameter, how): `how` is ACCESS[:TYPE][ COUNT[ WRITTEN[ SELECTOR]]], with parameters by name.
# The first match wins.
PARAMETERS = [
    (r"cudnnBackendSetAttribute", "arrayOfElements", "in:BackendAttribute elementCount - attributeType"),
    (
        r"cudnnBackendGetAttribute",
        "arrayOfElements",
        "out:BackendAttribute requestedElementCount elementCount attributeType",
    ),
    (r"cublasLt\w+SetAttribute", "buf", "in:byte sizeInBytes"),
    (r"cublasLt\w+GetAttribute", "buf", "out:byte sizeInBytes"),
    (r"cublasLtMatmulAlgoGetHeuristic", "heuristicResultsArray", "out requestedAlgoCount returnAlgoCount"),
    (r"cublasLtMatmulAlgoGetIds", "algoIdsArray", "out requestedAlgoCount returnAlgoCount"),
    (r"cublasLt\w+Init_internal", r"matLayout|matmulDesc|transformDesc|pref|emulationDesc", "value"),
    (r"cublas\w+", "alpha|beta", "host-in"),
    (r"cudnn\w+", r"(alpha|beta)\d?|(alpha|beta)(Data|Param)Diff|valuePtr", "in:byte 8"),
    (r"cudnn(Find|Get)Convolution\w+", "perfResults", "out requestedAlgoCount returnedAlgoCount"),
    (r"cudnnSet(Tensor|Filter)NdDescriptor(Ex)?", "dimA|strideA|filterDimA", "in nbDims"),
    (r"cudnnGet(Tensor|Filter)NdDescriptor", "dimA|strideA|filterDimA", "out nbDimsRequested nbDims"),
    (r"cudnnSetConvolutionNdDescriptor", "padA|filterStrideA|dilationA", "in arrayLength"),
    (r"cudnnGetConvolutionNdDescriptor", "padA|strideA|dilationA", "out arrayLengthRequested arrayLength"),
    (r"cudnnGetConvolutionNdForwardOutputDim", "tensorOuputDimA", "out nbDims"),
    (r"cudnnSetPoolingNdDescriptor", "windowDimA|paddingA|strideA", "in nbDims"),
    (r"cudnnGetPoolingNdDescriptor", "windowDimA|paddingA|strideA", "out nbDimsRequested nbDims"),
    (r"cudnnGetPoolingNdForwardOutputDim", "outputTensorDimA", "out nbDims"),
    (r"cudnnSetSpatialTransformerNdDescriptor|cudnnSetSeqDataDescriptor", "dimA|axes", "in nbDims"),
    (r"cudnnSetTensorTransformDescriptor", "padBeforeA|padAfterA", "in nbDims"),
    (r"cudnnSetRNNDataDescriptor", "seqLengthArray", "in batchSize"),
    (r"cudnnGetRNNDataDescriptor", "seqLengthArray", "out arrayLengthRequested batchSize"),
    (r"cudnnSetSeqDataDescriptor", "seqLengthArray", "in seqLengthArraySize"),
    (r"cudnn(Get|Find)?RNN\w+", r"d?[xy]Desc\*", "in seqLength"),
    (r"cu(da)?Device(GetName|GetPCIBusId)", "name|pciBusId", "out:char nul"),
    (r"cudnnGetLastErrorString", "message", "out:char nul"),
    (r"cu(da)?GetError(Name|String)|cu(da)?(Func|Kernel)GetName", "pStr|name", "out:ptr"),
    (r"ncclCommInitAll", "comm", "out ndev"),
    (r"ncclCommInitAll", "devlist", "in ndev"),
    (r"cu(da)?Memcpy\w*BatchAsync", "sizes", "in count"),
    # Arrays of kernel arguments and options, and text that is not a name.
    (r"\w+", r"args|kernelParams|extra|\w*[oO]ptionValues|\w*[oO]ptions|hostFun|deviceFun|deviceName", "value"),
    (r"\w+", r"fatCubinHandle", "value"),
]

# cuBLAS's typed pointers lead to device memory, except in these functions.
CUBLAS_HOST_POINTERS = r"cublas(Xt)?(Create|Get(?!Vector|Matrix)\w+|Alloc)"

# Typedefs of plain pointers and integers that are identities or addresses.
HANDLES = r"cudnnBackendDescriptor_t|cublasLt(MatrixLayout|\w+Desc|MatmulPreference)_t|CUmemGenericAllocationHandle"
POINTERS = r"CUdeviceptr(_v\d)?"
STATUSES = r"CUresult|cudaError_t|cudnnStatus_t|cublasStatus_t|ncclResult_t"

# A job's NCCL id lets its holder join the job, so the trace does not keep it.
SECRET_STRUCTS = r"ncclUniqueId"

# The element type of a backend attribute, by its CUDNN_TYPE_ name. The rest are enums that BACKEND_ENUMS names.
BACKEND_VALUES = {
    "HANDLE": "handle",
    "BACKEND_DESCRIPTOR": "handle",
    "BOOLEAN": "u8",
    "INT64": "i64",
    "INT32": "i32",
    "FLOAT": "f32",
    "DOUBLE": "f64",
    "VOID_PTR": "ptr",
    "CHAR": "char",
    "FRACTION": "cudnnFraction_t",
}
BACKEND_ENUMS = {
    "DATA_TYPE": "cudnnDataType_t",
    "CONVOLUTION_MODE": "cudnnConvolutionMode_t",
    "HEUR_MODE": "cudnnBackendHeurMode_t",
    "KNOB_TYPE": "cudnnBackendKnobType_t",
    "NAN_PROPOGATION": "cudnnNanPropagation_t",
    "NUMERICAL_NOTE": "cudnnBackendNumericalNote_t",
    "LAYOUT_TYPE": "cudnnBackendLayoutType_t",
    "ATTRIB_NAME": "cudnnBackendAttributeName_t",
    "POINTWISE_MODE": "cudnnPointwiseMode_t",
    "GENSTATS_MODE": "cudnnGenStatsMode_t",
    "BN_FINALIZE_STATS_MODE": "cudnnBnFinalizeStatsMode_t",
    "REDUCTION_OPERATOR_TYPE": "cudnnReduceTensorOp_t",
    "BEHAVIOR_NOTE": "cudnnBackendBehaviorNote_t",
    "TENSOR_REORDERING_MODE": "cudnnBackendTensorReordering_t",
    "RESAMPLE_MODE": "cudnnResampleMode_t",
    "PADDING_MODE": "cudnnPaddingMode_t",
    "SIGNAL_MODE": "cudnnSignalMode_t",
    "NORM_MODE": "cudnnBackendNormMode_t",
    "NORM_FWD_PHASE": "cudnnBackendNormFwdPhase_t",
    "RNG_DISTRIBUTION": "cudnnRngDistribution_t",
    "MOE_GROUPED_MATMUL_MODE": "cudnnMoeGroupedMatmulMode_t",
}
