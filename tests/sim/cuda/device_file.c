/* JAX looks for the driver's device file before it tries a GPU. A Python that preloads this library finds one. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

int stat64(const char *path, struct stat64 *status) {
    return fstatat64(AT_FDCWD, strcmp(path, "/dev/nvidiactl") == 0 ? "/dev/null" : path, status, 0);
}

/* What a Python that was built for glibc before 2.33 calls instead. */
int old_stat64(int version, const char *path, struct stat64 *status) __asm__("__xstat64");
int old_stat64(int version, const char *path, struct stat64 *status) {
    return stat64(path, status);
}
