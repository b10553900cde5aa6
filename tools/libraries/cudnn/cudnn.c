#include "tools/libraries/cudnn/cudnn.h"

static const struct op_pattern operations[] = {
    {"cudnnBackendExecute", PURPOSE_EXECUTE, describe_execution, "graph"},
    {"cudnnBackendFinalize", PURPOSE_FINALISE, NULL, "graph"},
    {"cudnnConvolution?(BiasActivation)Forward", PURPOSE_EXECUTE, describe_convolution, "conv_fwd"},
    {"cudnnConvolutionBackwardData", PURPOSE_EXECUTE, describe_convolution, "conv_bwd_data"},
    {"cudnnConvolutionBackwardFilter", PURPOSE_EXECUTE, describe_convolution, "conv_bwd_filter"},
    {"cudnnConvolutionBackwardBias", PURPOSE_EXECUTE, describe_cudnn_call, "conv_bwd_bias"},
    {"cudnnGetConvolutionForwardWorkspaceSize", PURPOSE_WORKSPACE, describe_convolution, "conv_fwd"},
    {"cudnnGetConvolutionBackwardDataWorkspaceSize", PURPOSE_WORKSPACE, describe_convolution, "conv_bwd_data"},
    {"cudnnGetConvolutionBackwardFilterWorkspaceSize", PURPOSE_WORKSPACE, describe_convolution, "conv_bwd_filter"},
    {"cudnn*ConvolutionForwardAlgorithm?(Ex|_v7)", PURPOSE_SEARCH, describe_convolution, "conv_fwd"},
    {"cudnn*ConvolutionBackwardDataAlgorithm?(Ex|_v7)", PURPOSE_SEARCH, describe_convolution, "conv_bwd_data"},
    {"cudnn*ConvolutionBackwardFilterAlgorithm?(Ex|_v7)", PURPOSE_SEARCH, describe_convolution, "conv_bwd_filter"},
    {"cudnn?(Batch)NormalizationForward*", PURPOSE_EXECUTE, describe_normalisation, "batch_norm_fwd"},
    {"cudnn?(Batch)NormalizationBackward*", PURPOSE_EXECUTE, describe_normalisation, "batch_norm_bwd"},
    {"cudnnGet*NormalizationForward*WorkspaceSize", PURPOSE_WORKSPACE, describe_normalisation, "batch_norm_fwd"},
    {"cudnnGet*NormalizationBackward*WorkspaceSize", PURPOSE_WORKSPACE, describe_normalisation, "batch_norm_bwd"},
    {"cudnnPoolingForward", PURPOSE_EXECUTE, describe_pooling, "pool_fwd"},
    {"cudnnPoolingBackward", PURPOSE_EXECUTE, describe_pooling, "pool_bwd"},
    {"cudnnRNNForward*", PURPOSE_EXECUTE, describe_rnn, "rnn_fwd"},
    {"cudnnRNNBackwardData*", PURPOSE_EXECUTE, describe_rnn, "rnn_bwd_data"},
    {"cudnnRNNBackwardWeights*", PURPOSE_EXECUTE, describe_rnn, "rnn_bwd_weights"},
    {"cudnnGetRNN@(TempSpaceSizes|WorkspaceSize)", PURPOSE_WORKSPACE, describe_rnn, "rnn_fwd"},
    {"cudnnMultiHeadAttnForward", PURPOSE_EXECUTE, describe_cudnn_call, "attention_fwd"},
    {"cudnnMultiHeadAttnBackwardData", PURPOSE_EXECUTE, describe_cudnn_call, "attention_bwd"},
    {"cudnnMultiHeadAttnBackwardWeights", PURPOSE_EXECUTE, describe_cudnn_call, "attention_bwd_weights"},
    {0},
};

static const struct optional_parameters optional[] = {
    {"cudnn*Normalization*", "@(z|y|dz|activation|normMeanVar)Desc"},
    {"cudnn*RNN*", "@(?(d)[hc]?([xy])|dropout|?(d)[kcaiq]|keys|m|b)Desc"},
    {"cudnnGetRNNWeightParams", "?Addr"},
    {"cudnn*@(CTCLoss|Attn)*", "@(gradients|*Dropout)Desc"},
    {"cudnnGetRNNTempSpaceSizes", "*Size"},
    {"*GetAttribute", "elementCount|arrayOfElements"},
    {"cudnnDestroy*", "*"},
    {0},
};

static const struct status_meaning statuses[] = {
    {"CUDNN_STATUS_*DEVICE_ALLOCATION_FAILED", SYMPTOM_LIBRARY_NO_MEMORY | SYMPTOM_VAGUE, 0, NULL},
    {"CUDNN_STATUS_?(SUBLIBRARY_)VERSION_MISMATCH", SYMPTOM_PARTS_MISMATCH, 0, NULL},
    {"CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED|CUDNN_STATUS_*SUBLIBRARY_UNAVAILABLE|CUDNN_STATUS_*PREREQUISITE_MISSING",
     SYMPTOM_PART_MISSING, 0, "cuDNN could not load a library that it needs: `gputrace libs` lists the attempts."},
    {"CUDNN_STATUS_BAD_PARAM*", 0, 0, bad_argument_advice},
    {0},
};

/* Frameworks cache plans by the thousand. */
static const struct allowance allowances[] = {
    {"cudnnCreate", 32, true},
    {"cudnnBackendCreate*", 50000, false},
    {"cudnnCreate*", 900, false},
    {0},
};

const struct library_module module_CUDNN = {
    .operations = operations,
    .describe_other = describe_cudnn_call,
    .size_operand = operand_size_cudnn,
    .add_operands = operands_add_variant_pack,
    .optional = optional,
    .created_types = "cudnn*",
    .distinct_types = "cudnn*",
    .statuses = statuses,
    .allowances = allowances,
    .reproducible = "cudnn[A-Z]*",
};
