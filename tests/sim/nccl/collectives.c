/*
 * Collectives. By default one waits for its peers inside the call, and small payloads really move.
 * With GPUSIM_NCCL_ASYNC=1 it returns at once, as the real ones do, and the next synchronisation waits.
 */
#include "nccl/communicator.h"

struct collective {
    enum {
        ALL_REDUCE,
        REDUCE,
        BROADCAST,
        ALL_GATHER,
        REDUCE_SCATTER
    } kind;
    const void *send;
    void *receive;
    size_t count;
    ncclDataType_t type;
    ncclRedOp_t operation;
    int root;
};

static size_t element_size(ncclDataType_t type) {
    static const unsigned char sizes[] = {[ncclInt32] = 4,   [ncclUint32] = 4,  [ncclInt64] = 8,   [ncclUint64] = 8,
                                          [ncclFloat16] = 2, [ncclFloat32] = 4, [ncclFloat64] = 8, [ncclBfloat16] = 2};
    return type < COUNT_OF(sizes) && sizes[type] ? sizes[type] : 1;
}

#define COMBINE(Type)                                                                                     \
    for (size_t i = 0; i < collective->count; i++) {                                                      \
        const Type a = ((Type *)total)[i], b = ((const Type *)part)[i];                                   \
        ((Type *)total)[i] = operation == ncclMax ? MAX(a, b) : operation == ncclMin ? MIN(a, b) : a + b; \
    }

/* Other types keep the first rank's values, and other operations add. */
static void combine(const struct collective *collective, void *total, const void *part) {
    const ncclRedOp_t operation = collective->operation;
    if (collective->type == ncclInt32)
        COMBINE(int32_t)
    if (collective->type == ncclInt64)
        COMBINE(int64_t)
    if (collective->type == ncclFloat32)
        COMBINE(float)
    if (collective->type == ncclFloat64)
        COMBINE(double)
}

static int receive(const struct ncclComm *communicator, const struct collective *collective, size_t bytes) {
    const struct post *posts = communicator->meeting->posts;
    const size_t side = communicator->sequence % 2;
    if (collective->kind == BROADCAST)
        return sim_hooks.copy(collective->receive, posts[collective->root].payloads[side], bytes);
    if (collective->kind == ALL_GATHER) {
        for (int rank = 0; rank < communicator->size; rank++)
            TRY(sim_hooks.copy((char *)collective->receive + rank * bytes, posts[rank].payloads[side], bytes));
        return 0;
    }
    if (collective->kind == REDUCE && collective->root != communicator->rank)
        return 0;
    const size_t offset = collective->kind == REDUCE_SCATTER ? communicator->rank * bytes : 0;
    void *total = memcpy(sim_allocate(bytes), posts[0].payloads[side] + offset, bytes);
    for (int rank = 1; rank < communicator->size; rank++)
        combine(collective, total, posts[rank].payloads[side] + offset);
    const int status = sim_hooks.copy(collective->receive, total, bytes);
    free(total);
    return status;
}

static void announce(ncclComm_t communicator, const struct collective *collective) {
    struct post *post = &communicator->meeting->posts[communicator->rank];
    const uint64_t before = post->history[communicator->sequence % COUNT_OF(post->history)];
    const uint64_t sequence = communicator->sequence + 1;
    post->history[sequence % COUNT_OF(post->history)] =
        before * 1000003 + (collective->count << 8 | collective->type << 3 | collective->kind);
    post->sequence = sequence;
    communicator->sequence = sequence;
}

static ncclResult_t meet(ncclComm_t communicator, const struct collective *collective) {
    if (sim_setting("GPUSIM_NCCL_ASYNC", 0)) {
        sim_hooks.peers_arrived = communicators_in_step;
        announce(communicator, collective);
        return ncclSuccess;
    }
    const size_t bytes = collective->count * element_size(collective->type);
    const size_t sent = collective->kind == REDUCE_SCATTER ? bytes * communicator->size : bytes;
    const bool moves_data = sent <= MAX_PAYLOAD,
               sends = collective->kind != BROADCAST || collective->root == communicator->rank;
    char *payload = communicator->meeting->posts[communicator->rank].payloads[(communicator->sequence + 1) % 2];
    if (moves_data && sends && sim_hooks.copy(payload, collective->send, sent))
        return ncclInvalidArgument;
    announce(communicator, collective);
    while (!communicator_in_step(communicator))
        sim_sleep(100000);
    if (communicator->closed)
        return ncclInternalError;
    return moves_data && receive(communicator, collective, bytes) ? ncclInvalidArgument : ncclSuccess;
}

static ncclResult_t launch(ncclComm_t communicator, cudaStream_t stream) {
    if (!communicator || communicator->closed)
        return ncclInvalidArgument;
    return client_launch(stream, sim_thread.function) ? ncclUnhandledCudaError : ncclSuccess;
}

static ncclResult_t run(ncclComm_t communicator, cudaStream_t stream, struct collective collective) {
    if (communicator && (collective.root < 0 || collective.root >= communicator->size))
        return ncclInvalidArgument;
    TRY(launch(communicator, stream));
    return communicator->meeting ? meet(communicator, &collective) : ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *send, void *result, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t communicator, cudaStream_t stream) {
    SIM_CALL();
    return run(communicator, stream, (struct collective){ALL_REDUCE, send, result, count, type, operation, 0});
}

ncclResult_t ncclReduce(const void *send, void *result, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                        int root, ncclComm_t communicator, cudaStream_t stream) {
    SIM_CALL();
    return run(communicator, stream, (struct collective){REDUCE, send, result, count, type, operation, root});
}

ncclResult_t ncclReduceScatter(const void *send, void *result, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                               ncclComm_t communicator, cudaStream_t stream) {
    SIM_CALL();
    return run(communicator, stream, (struct collective){REDUCE_SCATTER, send, result, count, type, operation, 0});
}

ncclResult_t ncclBroadcast(const void *send, void *result, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
    SIM_CALL();
    return run(communicator, stream, (struct collective){BROADCAST, send, result, count, type, ncclSum, root});
}

ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, ncclComm_t communicator,
                       cudaStream_t stream) {
    SIM_CALL();
    return run(communicator, stream, (struct collective){BROADCAST, buffer, buffer, count, type, ncclSum, root});
}

ncclResult_t ncclAllGather(const void *send, void *result, size_t count, ncclDataType_t type, ncclComm_t communicator,
                           cudaStream_t stream) {
    SIM_CALL();
    return run(communicator, stream, (struct collective){ALL_GATHER, send, result, count, type, ncclSum, 0});
}

/* Point-to-point calls launch a kernel, but neither wait nor move data. */
ncclResult_t ncclSend(const void *buffer, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
    SIM_CALL();
    return launch(communicator, stream);
}

ncclResult_t ncclRecv(void *buffer, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
    SIM_CALL();
    return launch(communicator, stream);
}
