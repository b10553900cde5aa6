#include "tools/model/op_rules.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>

/* The first match counts. A function that computes and is not listed is named after itself. */
static const struct {
    const char *pattern;
    enum op_purpose purpose;
    op_describer *describe;
    const char *kind;
} rules[] = {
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
    {"cublasLtMatmul", PURPOSE_EXECUTE, describe_lt_matmul, "matmul"},
    {"cublasLtMatmulAlgoCheck", PURPOSE_WORKSPACE, describe_lt_matmul, "matmul"},
    {"cublasLtMatmulAlgoGetHeuristic", PURPOSE_SEARCH, describe_lt_matmul, "matmul"},
    {"cublas*[gG]emmGrouped*", PURPOSE_EXECUTE, describe_blas_call, "grouped_matmul"},
    {"cublas*[gG]emm*", PURPOSE_EXECUTE, describe_gemm, "matmul"},
};

/* "cudnnSoftmaxForward" gives "softmax_fwd", "ncclAllReduce" "all_reduce" and "cublasSaxpy_v2" "saxpy". */
static void name_after_function(char *kind, size_t size, const char *name) {
    static const char *const short_forms[][2] = {{"Forward", "fwd"}, {"Backward", "bwd"}};
    const char *start = name + strspn(name, "abcdefghijklmnopqrstuvwxyz");
    size_t length = 0;
    for (const char *at = start; *at && *at != '_' && length + 5 < size; at++) {
        if (at > start && isupper((unsigned char)*at) &&
            (islower((unsigned char)at[-1]) || islower((unsigned char)at[1])))
            kind[length++] = '_';
        kind[length++] = (char)tolower((unsigned char)*at);
        for (size_t i = 0; i < COUNT_OF(short_forms); i++) {
            if (span_starts(span_of(at), short_forms[i][0])) {
                length += (size_t)snprintf(kind + length, size - length, "%s", short_forms[i][1] + 1);
                at += strlen(short_forms[i][0]) - 1;
            }
        }
    }
    kind[length] = '\0';
}

struct op_rule op_rule_for(const struct function *function) {
    const struct signature *signature = function->signature;
    struct op_rule rule = {0};
    for (size_t i = 0; signature->name.length < 128 && i < COUNT_OF(rules); i++) {
        if (fnmatch(rules[i].pattern, function->name, FNM_EXTMATCH) == 0) {
            rule = (struct op_rule){.purpose = rules[i].purpose, .describe = rules[i].describe};
            snprintf(rule.kind, sizeof rule.kind, "%s", rules[i].kind);
            return rule;
        }
    }
    if (signature->traits & (TRAIT_COMPUTE | TRAIT_COLLECTIVE)) {
        rule.purpose = PURPOSE_EXECUTE;
        rule.describe = signature->traits & TRAIT_COLLECTIVE ? describe_collective
                        : signature->family == FAMILY_CUDNN  ? describe_cudnn_call
                                                             : describe_blas_call;
        name_after_function(rule.kind, sizeof rule.kind, function->name);
    }
    return rule;
}
