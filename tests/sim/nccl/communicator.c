#include "nccl/communicator.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static struct ncclComm *_Atomic communicators;

bool communicator_in_step(const struct ncclComm *communicator) {
    const uint64_t sequence = communicator->sequence;
    if (!communicator->meeting || communicator->closed)
        return true;
    const struct post *posts = communicator->meeting->posts;
    const size_t slot = sequence % COUNT_OF(posts->history);
    for (int rank = 0; rank < communicator->size; rank++)
        if (posts[rank].sequence < sequence || posts[rank].history[slot] != posts[communicator->rank].history[slot])
            return false;
    return true;
}

bool communicators_in_step(void) {
    for (const struct ncclComm *communicator = communicators; communicator; communicator = communicator->next)
        if (!communicator_in_step(communicator))
            return false;
    return true;
}

static ncclComm_t create(struct meeting *meeting, int rank, int size, int device) {
    ncclComm_t communicator = sim_allocate(sizeof *communicator);
    *communicator =
        (struct ncclComm){.meeting = meeting, .rank = rank, .size = size, .device = device, .next = communicators};
    while (!atomic_compare_exchange_weak(&communicators, &communicator->next, communicator))
        continue;
    return communicator;
}

static ncclResult_t join(ncclComm_t *communicator, int size, const ncclUniqueId *id, int rank) {
    if (size < 1 || size > MAX_RANKS || rank < 0 || rank >= size || strncmp(id->internal, "/gpusim-", 8) != 0)
        return ncclInvalidArgument;
    if (client_activate())
        return ncclUnhandledCudaError;
    const int file = shm_open(id->internal, O_RDWR | O_CREAT, 0600);
    if (file < 0)
        return ncclSystemError;
    struct meeting *meeting = MAP_FAILED;
    if (ftruncate(file, sizeof *meeting) == 0)
        meeting = mmap(NULL, sizeof *meeting, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (meeting == MAP_FAILED)
        return ncclSystemError;
    if (++meeting->joined == size)
        shm_unlink(id->internal);
    while (meeting->joined < size)
        sim_sleep(1000000);
    *communicator = create(meeting, rank, size, client_current_device());
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    SIM_CALL();
    memset(id, 0, sizeof *id);
    snprintf(id->internal, sizeof id->internal, "/gpusim-%d-%lu", getpid(), sim_now());
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *communicator, int size, ncclUniqueId id, int rank) {
    SIM_CALL();
    return join(communicator, size, &id, rank);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *communicator, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
    SIM_CALL();
    return join(communicator, size, &id, rank);
}

ncclResult_t ncclCommInitAll(ncclComm_t *all, int size, const int *devices) {
    SIM_CALL();
    if (client_initialize())
        return ncclUnhandledCudaError;
    for (int rank = 0; rank < size; rank++)
        all[rank] = create(NULL, rank, size, devices ? devices[rank] : rank);
    return ncclSuccess;
}

/* A communicator is never freed: a watchdog thread may close it while another still waits in it. */
static ncclResult_t close_communicator(ncclComm_t communicator) {
    if (communicator)
        communicator->closed = true;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
    SIM_CALL();
    return close_communicator(communicator);
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
    SIM_CALL();
    return close_communicator(communicator);
}

#define GETTER(name, member)                                 \
    ncclResult_t name(ncclComm_t communicator, int *value) { \
        SIM_CALL();                                          \
        if (!communicator || !value)                         \
            return ncclInvalidArgument;                      \
        *value = communicator->member;                       \
        return ncclSuccess;                                  \
    }

GETTER(ncclCommCount, size)
GETTER(ncclCommUserRank, rank)
GETTER(ncclCommCuDevice, device)

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t *error) {
    SIM_CALL();
    *error = ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclGetVersion(int *version) {
    SIM_CALL();
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
    SIM_COUNT();
    return status_text(result);
}

const char *ncclGetLastError(ncclComm_t communicator) {
    SIM_COUNT();
    return "";
}
